#include <list>

#include "conversions.hpp"
#include "loadstone/models/sem/derivatives.hpp"
#include "loadstone/models/sem/fit.hpp"

namespace loadstone::bindings {
namespace {

// A model travels as (variables, offset, places, values). Each row of `places` is an entry's kind,
// row, column and parameter.
sem::Model to_structural_model(const py::tuple& given) {
  sem::Model model{given[0].cast<Index>(), to_vector(given[1].cast<Doubles>()), {}};
  const auto table = given[2].cast<py::array_t<std::int64_t>>();
  const auto places = table.unchecked<2>();
  const auto values = given[3].cast<Doubles>();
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

// Each group is (model, moments, rows or None).
py::dict fit_structure(const std::vector<py::tuple>& given, const Doubles& start, double tolerance,
                       Index max_iterations, const py::object& callback) {
  std::vector<sem::Group> groups;
  std::list<HeldRows> held;
  for (const py::tuple& group : given) {
    groups.push_back({to_structural_model(group[0]), to_moments(group[1]), {}, {}});
    require_columns(groups.back().moments.mean.size(), groups.back().model.observed());
    if (!group[2].is_none()) groups.back().rows = held.emplace_back(group[2]).input.source();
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
    py::dict result = from_convergence(fit.convergence);
    result["parameters"] = Vector(fit.parameters);
    result["columns"] = Vector(columns);
    return result;
  });
}

}  // namespace

void bind_sem(py::module_& module) {
  module.def("fit_structure", fit_structure, py::arg("groups"), py::arg("start"),
             py::arg("tolerance"), py::arg("max_iterations"), py::arg("callback") = py::none());
  module.def("structural_derivatives", [](const py::tuple& given, const py::tuple& data,
                                          bool observed, Index parameters, Index candidates,
                                          bool outer) {
    const sem::Model model = to_structural_model(given);
    const sem::Request request{observed ? sem::Information::observed : sem::Information::expected,
                               parameters, candidates, outer};
    sem::Derivatives found;
    if (data.size() == 3) {
      const Moments moments = to_moments(data);
      require_columns(moments.mean.size(), model.observed());
      found = released([&] { return differentiate(model, sem::Implied(model), moments, request); });
    } else {
      const HeldRows rows(data);
      const Source& source = rows.input.source();
      require_columns(source.columns(), model.observed());
      found = released(
          [&] { return differentiate(model, outer ? source : Condensed(source).rows(), request); });
    }
    return py::make_tuple(std::move(found.score), std::move(found.information),
                          std::move(found.diagonal), std::move(found.outer));
  });
  module.def("implied_moments", [](const py::tuple& given) {
    sem::Implied implied(to_structural_model(given));
    return py::make_tuple(std::move(implied.means), std::move(implied.covariance));
  });
  module.def("score_structure",
             [](const py::tuple& given, const py::object& cells, const py::dict& arrays) {
               const sem::Model model = to_structural_model(given);
               const Table table = to_table(cells);
               const Output distances = to_output(arrays, "distances", table.rows, 1);
               const Output latents =
                   to_output(arrays, "latents", table.rows, model.variables - model.observed());
               const Output densities = to_output(arrays, "log_density", table.rows, 1);
               released([&] { sem::score(model, table, {distances, densities, latents}); });
             });
}

}  // namespace loadstone::bindings
