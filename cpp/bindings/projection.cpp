#include "loadstone/models/projection/projection.hpp"
#include "conversions.hpp"
#include "loadstone/data/dependence.hpp"
#include "loadstone/data/row_products.hpp"
#include "loadstone/kernels/eigensystem.hpp"
#include "loadstone/models/projection/bayes.hpp"
#include "loadstone/models/projection/independent.hpp"
#include "loadstone/models/projection/lasso.hpp"

namespace loadstone::bindings {
namespace {

using namespace py::literals;

// Rows, as (cells, weights), or moments, with all that the core needs to scale them.
class HeldScaledData {
 public:
  HeldScaledData(const py::tuple& given, const std::string& name, Index width,
                 const std::optional<Doubles>& emphasis) {
    std::optional<Moments> moments;
    std::optional<Source> source;
    if (given.size() == 3) {
      moments = to_moments(given);
    } else {
      source = rows_.emplace(given).input.source();
    }
    using projection::ScaleBy;
    const ScaleBy scaling = name == "each"     ? ScaleBy::each
                            : name == "common" ? ScaleBy::common
                                               : ScaleBy::uncentred;
    const Vector further = emphasis ? to_vector(*emphasis) : Vector();
    released([&] { data_.emplace(source, std::move(moments), scaling, width, further); });
  }

  projection::ScaledData& operator*() { return *data_; }

  const Table& table() const {
    if (!rows_ || !rows_->input.source().table())
      throw py::type_error("This needs rows in memory.");
    return *rows_->input.source().table();
  }

 private:
  std::optional<HeldRows> rows_;
  std::optional<projection::ScaledData> data_;
};

StoppingRule to_rule(const py::dict& given) {
  return {given["tol"].cast<double>(), given["max_iter"].cast<Index>(),
          given["horizon"].cast<double>()};
}

Random to_random(const py::dict& given) { return Random(given["seed"].cast<std::uint64_t>()); }

py::dict from_linear_fit(const projection::ScaledData& data, const projection::Fit& fit) {
  py::dict result = from_convergence(fit.convergence);
  result["parameters"] = from_factor_parameters(data.scaling().on_data_scale(fit.parameters));
  result["log_jacobian"] = data.log_jacobian();
  return result;
}

py::dict principal_axes(HeldScaledData& self, Index count, const py::dict& given,
                        const py::object& callback) {
  const StoppingRule rule = to_rule(given);
  const Random random = to_random(given);
  return monitored<projection::Axes>(
      callback,
      [&](const auto& monitor) {
        return projection::principal_axes((*self).correlation(), count, rule, random, monitor);
      },
      [&](const projection::Axes& axes) {
        py::dict result = from_convergence({axes.stop, {}});
        result["axes"] =
            py::make_tuple(Vector(axes.values), (*self).scaling().padded(axes.vectors));
        result["iterations"] = axes.iterations;
        return result;
      });
}

py::dict fit_pooled(HeldScaledData& self, Index factors, const Indices& groups,
                    const py::dict& given, const py::object& callback) {
  const StoppingRule rule = to_rule(given);
  const Random random = to_random(given);
  return monitored<projection::Fit>(
      callback,
      [&](const auto& monitor) {
        return projection::fit_pooled(*self, factors, groups, rule, random, monitor);
      },
      [&](const projection::Fit& fit) { return from_linear_fit(*self, fit); });
}

py::dict fit_bayes(HeldScaledData& self, std::optional<Index> factors, bool spike, bool isotropic,
                   const py::dict& given, const py::object& callback) {
  const projection::BayesOptions options{factors, spike, isotropic, to_rule(given)};
  const Random random = to_random(given);
  return monitored<projection::BayesFit>(
      callback,
      [&](const auto& monitor) { return projection::fit_bayes(*self, options, random, monitor); },
      [&](const projection::BayesFit& fit) {
        py::dict result = from_linear_fit(*self, fit);
        result["bounds"] = fit.bounds;
        result["has_factors"] = fit.has_factors;
        if (spike) result["inclusion"] = (*self).scaling().padded(fit.inclusion);
        return result;
      });
}

// Without a uniqueness, it is sparse PCA.
py::dict fit_lasso(HeldScaledData& self, std::optional<Index> factors, std::optional<double> alpha,
                   double l1_ratio, std::optional<double> min_uniqueness, const py::dict& given,
                   const py::object& callback) {
  const projection::LassoOptions options{factors, alpha, l1_ratio, min_uniqueness.value_or(0),
                                         to_rule(given)};
  const Random random = to_random(given);
  const auto solve =
      min_uniqueness ? projection::fit_sparse_factors : projection::fit_sparse_components;
  return monitored<projection::LassoFit>(
      callback, [&](const auto& monitor) { return solve(*self, options, random, monitor); },
      [&](const projection::LassoFit& fit) {
        py::dict result = from_linear_fit(*self, fit);
        result["alpha"] = fit.alpha;
        result["path"] = Matrix(fit.path);
        return result;
      });
}

py::dict fit_ica(const py::tuple& data, const Vector& centre, const Matrix& whitening,
                 bool by_likelihood, const py::dict& given, const py::object& callback) {
  const HeldRows rows(data);
  const StoppingRule rule = to_rule(given);
  const Random random = to_random(given);
  return monitored<projection::Unmixing>(
      callback,
      [&](const auto& monitor) {
        return projection::fit_ica(rows.input.source(), centre, whitening, by_likelihood, rule,
                                   random, monitor);
      },
      [](projection::Unmixing found) {
        py::dict result = from_convergence({found.stop, {}});
        result["unmixing"] = std::move(found.matrix);
        result["tails"] = std::move(found.tails);
        result["iterations"] = found.iterations;
        return result;
      });
}

void bind_scaled_data(py::module_& module) {
  py::class_<HeldScaledData>(module, "Sample", py::module_local())
      .def(py::init<const py::tuple&, const std::string&, Index, const std::optional<Doubles>&>(),
           py::keep_alive<1, 2>())
      .def_property_readonly("has_holes", [](HeldScaledData& self) { return (*self).has_holes(); })
      .def_property_readonly("scale",
                             [](HeldScaledData& self) { return (*self).standardiser().scale; })
      .def_property_readonly("variance",
                             [](HeldScaledData& self) { return (*self).moments().variance; })
      // The covariance is empty unless it was formed.
      .def_property_readonly("moments",
                             [](HeldScaledData& self) { return from_moments((*self).moments()); })
      .def("dependent_columns",
           [](HeldScaledData& self) {
             if ((*self).has_holes()) return std::vector<Indices>();
             Correlation& correlation = (*self).correlation();
             auto found = released([&] { return analyse_dependence(correlation); });
             return in_columns_of(correlation, found ? found->sets : std::vector<Indices>());
           })
      .def("multiply",
           [](HeldScaledData& self, const Matrix& b) {
             Correlation& covariance = (*self).correlation();
             const Matrix varying = b(covariance.columns(), Eigen::all);
             Matrix result(varying.rows(), varying.cols());
             released([&] { covariance.apply(varying, result); });
             return (*self).scaling().padded(std::move(result));
           })
      .def("combine_rows",
           [](HeldScaledData& self, const Matrix& weights) {
             const Table& table = self.table();
             require_columns(weights.rows(), table.rows);
             Matrix result(table.columns, weights.cols());
             released([&] { combine_rows(table, (*self).standardiser(), weights, result); });
             return result;
           })
      .def("products_of_rows",
           [](HeldScaledData& self) {
             const Table& table = self.table();
             return released([&] { return products_of_rows(table, (*self).standardiser()); });
           })
      .def("principal_axes", principal_axes, "count"_a, "options"_a, "callback"_a = py::none())
      .def("fit_pooled", fit_pooled, "factors"_a, "groups"_a, "options"_a,
           "callback"_a = py::none())
      .def("fit_bayes", fit_bayes, "factors"_a, "spike"_a, "isotropic"_a, "options"_a,
           "callback"_a = py::none())
      .def("fit_lasso", fit_lasso, "factors"_a, "alpha"_a, "l1_ratio"_a, "min_uniqueness"_a,
           "options"_a, "callback"_a = py::none());
}

}  // namespace

void bind_projection(py::module_& module) {
  bind_scaled_data(module);
  module.def("eigensystem", [](Matrix symmetric, Index count) {
    Eigensystem found = released([&] { return eigensystem(std::move(symmetric), count); });
    return std::pair(Vector(found.values.head(found.vectors.cols())), std::move(found.vectors));
  });
  // Weights come as (q, p).
  const auto project = [](const py::object& cells, const Doubles& centre, const Doubles& weights,
                          const py::dict& arrays, const std::optional<Doubles>& offset) {
    const Table table = to_table(cells);
    const Vector before = to_vector(centre), after = offset ? to_vector(*offset) : Vector();
    const Matrix by_column = to_transposed_matrix(weights);
    const Output output = to_output(arrays, "results", table.rows, by_column.cols());
    return released([&] { return projection::project(table, before, by_column, after, output); });
  };
  module.def("project", project, py::arg("cells"), py::arg("centre"), py::arg("weights"),
             py::arg("arrays"), py::arg("offset") = py::none());
  module.def("separate", fit_ica, "rows"_a, "centre"_a, "whitening"_a, "by_likelihood"_a,
             "options"_a, "callback"_a = py::none());
}

}  // namespace loadstone::bindings
