#include <list>

#include "conversions.hpp"
#include "loadstone/models/sem/derivatives.hpp"
#include "loadstone/models/sem/fit.hpp"
#include "loadstone/models/sem/saturated.hpp"

namespace loadstone::bindings {
namespace {

// The number of variables, the offset, the entries' places and their values. Each row of the places
// is an entry's kind, row, column and parameter.
using StructureArrays = std::tuple<Index, Doubles, py::array_t<std::int64_t>, Doubles>;
// The rows are given if they have holes.
using GroupArrays = std::tuple<StructureArrays, MomentArrays, std::optional<CellsAndWeights>>;

struct StructureFit : Convergence {
  Array parameters, column_log_likelihoods;
};

struct StructuralDerivatives {
  Array score, information, diagonal, outer;
};

sem::Model to_structural_model(const StructureArrays& given) {
  const auto& [variables, offset, table, values] = given;
  sem::Model model{variables, to_vector(offset), {}};
  const auto places = table.unchecked<2>();
  if (model.observed() > model.variables || places.shape(1) != 4) {
    throw py::value_error("The model's arrays disagree on its size.");
  }
  for (Index k = 0; k < places.shape(0); ++k) {
    const auto [low, high] = std::minmax(places(k, 1), places(k, 2));
    if (low < 0 || high >= model.variables) {
      throw py::value_error("An entry of the model lies outside its variables.");
    }
    model.entries.push_back({static_cast<sem::Kind>(places(k, 0)), places(k, 1), places(k, 2),
                             places(k, 3), values.at(k)});
  }
  return model;
}

StructureFit fit_structure(const std::vector<GroupArrays>& given, const Doubles& start,
                           double tolerance, Index max_iterations,
                           const Callback<StructureFit>& callback) {
  std::vector<sem::Group> groups;
  std::list<HeldRows> held;
  for (const auto& [model, moments, rows] : given) {
    groups.push_back({to_structural_model(model), to_moments(moments), {}, {}});
    require_columns(groups.back().moments.mean.size(), groups.back().model.observed());
    if (rows) groups.back().rows = held.emplace_back(*rows).input.source();
  }
  const Vector first = to_vector(start);
  Vector columns = Vector::Zero(groups.at(0).model.observed());
  const auto solve = [&](const Monitor<sem::Fit>& monitor) {
    for (sem::Group& group : groups) {
      if (group.rows) {
        group.rows = Condensed(*group.rows).rows();
        group.observed = observed_moments({*group.rows});
      }
      columns += column_log_likelihoods(group);
    }
    return sem::fit(groups, first, {tolerance, max_iterations}, monitor);
  };
  return monitored<sem::Fit>(callback, solve, [&](const sem::Fit& fit) {
    return StructureFit{fit.summary, to_array(fit.parameters), to_array(columns)};
  });
}

StructuralDerivatives structural_derivatives(const StructureArrays& given,
                                             const MomentsOrRows& data, bool observed,
                                             Index parameters, Index candidates, bool outer) {
  const sem::Model model = to_structural_model(given);
  const sem::Request request{observed ? sem::Information::observed : sem::Information::expected,
                             parameters, candidates, outer};
  sem::Derivatives found;
  if (const auto* arrays = std::get_if<MomentArrays>(&data)) {
    const Moments moments = to_moments(*arrays);
    require_columns(moments.mean.size(), model.observed());
    found = released([&] { return differentiate(model, sem::Implied(model), moments, request); });
  } else {
    const HeldRows rows(std::get<CellsAndWeights>(data));
    const Source& source = rows.input.source();
    require_columns(source.columns(), model.observed());
    found = released(
        [&] { return differentiate(model, outer ? source : Condensed(source).rows(), request); });
  }
  return {to_array(std::move(found.score)), to_array(std::move(found.information)),
          to_array(std::move(found.diagonal)), to_array(std::move(found.outer))};
}

using ByColumns = py::array_t<double, py::array::f_style>;

// A row for each mean and covariance, and the given columns. NumPy gets memory sooner than Eigen.
template <class Fill>
ByColumns for_saturated_model(const MomentArrays& given, Index p, std::optional<Index> columns,
                              Fill&& fill) {
  const Moments moments = to_moments(given);
  require_columns(moments.mean.size(), p);
  const Index size = p * (p + 3) / 2;
  ByColumns result({size, columns.value_or(size)});
  Eigen::Map<Matrix> entries(result.mutable_data(), size, result.shape(1));
  released([&] { fill(moments, entries); });
  return result;
}

ByColumns saturated_information(const MomentArrays& given, const CellsAndWeights& data) {
  const HeldRows rows(data);
  const Source& source = rows.input.source();
  return for_saturated_model(given, source.columns(), {}, [&](const Moments& at, MatrixRef into) {
    sem::saturated_information(at.mean, at.covariance, Condensed(source).rows(), into);
  });
}

ByColumns saturated_scores(const MomentArrays& given, const py::object& cells,
                           const Weights& weights) {
  const Table table = to_table(cells, weights);
  return for_saturated_model(given, table.columns, table.rows,
                             [&](const Moments& at, MatrixRef into) {
                               sem::saturated_scores(at.mean, at.covariance, table, into);
                             });
}

std::pair<Vector, Matrix> implied_moments(const StructureArrays& given) {
  sem::Implied implied(to_structural_model(given));
  return {std::move(implied.means), std::move(implied.covariance)};
}

void score_structure(const StructureArrays& given, const py::object& cells, const Into& latents,
                     const Into& log_density, const Into& distances) {
  const sem::Model model = to_structural_model(given);
  const Table table = to_table(cells);
  const sem::Outputs outputs{to_output(distances, table.rows, 1),
                             to_output(log_density, table.rows, 1),
                             to_output(latents, table.rows, model.variables - model.observed())};
  released([&] { sem::score(model, table, outputs); });
}

}  // namespace

void bind_sem(py::module_& module) {
  py::class_<StructureFit, Convergence>(module, "StructureFit", py::module_local())
      .def_readonly("parameters", &StructureFit::parameters)
      .def_readonly("column_log_likelihoods", &StructureFit::column_log_likelihoods);
  py::class_<StructuralDerivatives>(module, "StructuralDerivatives", py::module_local())
      .def_readonly("score", &StructuralDerivatives::score)
      .def_readonly("information", &StructuralDerivatives::information)
      .def_readonly("diagonal", &StructuralDerivatives::diagonal)
      .def_readonly("outer", &StructuralDerivatives::outer);
  module.def("fit_structure", fit_structure, "groups"_a, "start"_a, "tol"_a, "max_iter"_a,
             "callback"_a = py::none());
  module.def("structural_derivatives", structural_derivatives, "model"_a, "data"_a, "observed"_a,
             "parameters"_a, "candidates"_a = 0, "outer"_a = false);
  module.def("saturated_information", saturated_information, "moments"_a, "rows"_a);
  module.def("saturated_scores", saturated_scores, "moments"_a, "cells"_a, "weights"_a);
  module.def("implied_moments", implied_moments, "model"_a);
  module.def("score_structure", score_structure, "model"_a, "cells"_a, "latents"_a = py::none(),
             "log_density"_a = py::none(), "distances"_a = py::none());
}

}  // namespace loadstone::bindings
