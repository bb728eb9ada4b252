#include "conversions.hpp"
#include "loadstone/models/factor/draws.hpp"
#include "loadstone/models/factor/incomplete.hpp"
#include "loadstone/models/factor/scores.hpp"
#include "loadstone/models/factor/validity.hpp"

namespace pybind11::detail {

template <>
struct type_caster<loadstone::factor::Method> : named_enum<loadstone::factor::Method> {
  using Method = loadstone::factor::Method;
  static constexpr auto name =
      const_name("typing.Literal['ml', 'minres', 'principal_axis', 'mdfa']");
  static constexpr Name kNames[] = {{"ml", Method::likelihood},
                                    {"minres", Method::least_squares},
                                    {"principal_axis", Method::least_squares},
                                    {"mdfa", Method::decomposition}};
};

template <>
struct type_caster<loadstone::factor::Solver> : named_enum<loadstone::factor::Solver> {
  using Solver = loadstone::factor::Solver;
  static constexpr auto name = const_name("typing.Literal['auto', 'em']");
  static constexpr Name kNames[] = {{"auto", Solver::automatic}, {"em", Solver::em}};
};

}  // namespace pybind11::detail

namespace loadstone::bindings {
namespace {

using Positions = py::array_t<Index, py::array::c_style>;

factor::Parameters to_factor_parameters(const FactorArrays& model) {
  const auto& [mean, components, noise_variance] = model;
  factor::Parameters parameters{to_vector(mean), to_transposed_matrix(components),
                                to_vector(noise_variance)};
  factor::require_valid(parameters);
  return parameters;
}

void require_same_factors(std::optional<Index> asked, Index found) {
  if (asked != found)
    throw py::value_error("The model's arrays disagree on the number of factors.");
}

// The first start is `start`, or else `noise_variance`, if either is given.
factor::Options to_factor_options(std::optional<Index> factors, factor::Method method,
                                  factor::Solver solver, double min_uniqueness,
                                  std::optional<Index> starts, double tolerance,
                                  Index max_iterations, std::uint64_t seed, Index unknown_width,
                                  const std::optional<Doubles>& noise_variance,
                                  const std::optional<FactorArrays>& start) {
  factor::Options options;
  options.factors = factors;
  options.method = method;
  options.solver = solver;
  options.min_uniqueness = min_uniqueness;
  options.starts = starts;
  options.rule = {tolerance, max_iterations};
  options.seed = seed;
  options.unknown_width = unknown_width;
  if (start) {
    const factor::Parameters model = to_factor_parameters(*start);
    require_same_factors(factors, model.factors());
    options.initial_mean = model.mean;
    options.initial_loadings = model.loadings;
    options.initial_noise_variance = model.noise_variance;
  } else if (noise_variance) {
    options.initial_noise_variance = to_vector(*noise_variance);
    factor::require_variances(options.initial_noise_variance);
  }
  return options;
}

struct FactorFit : Convergence {
  FactorArrays parameters;
  double weight, observed_share;
  Array variance;
  bool beats_independence;
  std::vector<Indices> dependent_columns;
  Indices scarce_columns;
  std::optional<MomentArrays> moments = {};  // if they were formed
};

// Runs solve(monitor) without the GIL.
template <class Solve>
FactorFit fit_factors(Index features, const factor::Options& options,
                      const Callback<FactorArrays>& callback, Solve&& solve) {
  if (const Index given = options.initial_noise_variance.size()) require_columns(features, given);
  const auto monitor = to_monitor<factor::Parameters>(callback, from_factor_parameters);
  factor::Fit fit = released([&] { return solve(monitor); });
  FactorFit result{fit.summary,
                   from_factor_parameters(std::move(fit.parameters)),
                   fit.moments.weight,
                   fit.observed_share,
                   to_array(fit.moments.variance),
                   fit.beats_independence,
                   fit.dependent_columns,
                   fit.scarce_columns};
  if (fit.moments.has_covariance()) result.moments = from_moments(std::move(fit.moments));
  return result;
}

// `earlier` is a model that stands in for earlier rows, and their weight.
FactorFit fit_factors_to_rows(const py::object& cells, const Weights& weights,
                              const factor::Options& options,
                              const std::optional<std::pair<FactorArrays, double>>& earlier,
                              const Callback<FactorArrays>& callback) {
  const Input input(cells, weights);
  const Source& source = input.source();
  std::optional<factor::Past> past;
  if (earlier) {
    past = {to_factor_parameters(earlier->first), earlier->second};
    require_columns(source.columns(), past->model.features());
    require_same_factors(options.factors, past->model.factors());
  }
  return fit_factors(source.columns(), options, callback, [&](const auto& monitor) {
    return past ? factor::fit_incomplete(source, options, past, monitor)
                : factor::fit_rows(source, options, monitor);
  });
}

FactorFit fit_factors_to_moments(const MomentArrays& given, factor::Options options,
                                 const std::optional<Doubles>& reliabilities,
                                 const Callback<FactorArrays>& callback) {
  const Moments moments = to_moments(given);
  if (reliabilities) options.reliabilities = to_vector(*reliabilities);
  return fit_factors(moments.mean.size(), options, callback, [&](const auto& monitor) {
    factor::Fit fit = factor::fit_moments(moments, std::nullopt, options, monitor);
    fit.moments = {moments.weight, moments.mean, moments.variance, {}};
    return fit;
  });
}

std::unique_ptr<factor::Scorer> to_factor_scorer(const FactorArrays& model) {
  factor::Parameters parameters = to_factor_parameters(model);
  return released([&] { return std::make_unique<factor::Scorer>(std::move(parameters)); });
}

void score_factors(const factor::Scorer& scorer, const py::object& cells, const Into& log_density,
                   const Into& means, const Into& covariances) {
  const Table table = to_table(cells);
  const Index n = table.rows, q = scorer.parameters().factors();
  const factor::Outputs outputs{to_output(log_density, n, 1), to_output(means, n, q),
                                to_output(covariances, n, q * q)};
  released([&] { scorer.score(table, outputs); });
}

// Into the listed rows, or all of them.
void draw_rows(const FactorArrays& model, const std::optional<Positions>& listed,
               const Doubles& scales, std::uint64_t seed, const py::array& into) {
  const factor::Parameters parameters = to_factor_parameters(model);
  const Index n = py::len(into);
  const RowIndices rows =
      listed ? RowIndices(listed->data(), listed->size()) : RowIndices(Range{0, n});
  const Output output = to_output(into, n, parameters.features());
  const Vector row_scales = to_vector(scales);
  released([&] { factor::draw(parameters, rows, row_scales, seed, output); });
}

Matrix factor_covariance(const factor::Scorer& scorer) {
  return scorer.posterior().factor_covariance();
}

}  // namespace

void bind_factor(py::module_& module) {
  const factor::Options usual;
  py::class_<factor::Options>(module, "FactorOptions", py::module_local())
      .def(py::init(&to_factor_options), "factors"_a, py::kw_only(), "method"_a = usual.method,
           "solver"_a = usual.solver, "min_uniqueness"_a = usual.min_uniqueness, "starts"_a,
           "tol"_a, "max_iter"_a, "seed"_a = usual.seed, "unknown_width"_a = usual.unknown_width,
           "noise_variance"_a = py::none(), "start"_a = py::none())
      .def_readonly("factors", &factor::Options::factors)
      .def_readwrite("method", &factor::Options::method)
      .def_readwrite("starts", &factor::Options::starts)
      .def_property(
          "tol", [](const factor::Options& self) { return self.rule.tolerance; },
          [](factor::Options& self, double tolerance) { self.rule.tolerance = tolerance; });
  py::class_<FactorFit, Convergence>(module, "FactorFit", py::module_local())
      .def_readonly("parameters", &FactorFit::parameters)
      .def_readonly("weight", &FactorFit::weight)
      .def_readonly("observed_share", &FactorFit::observed_share)
      .def_readonly("variance", &FactorFit::variance)
      .def_readonly("beats_independence", &FactorFit::beats_independence)
      .def_readonly("dependent_columns", &FactorFit::dependent_columns)
      .def_readonly("scarce_columns", &FactorFit::scarce_columns)
      .def_readonly("moments", &FactorFit::moments);
  module.def("fit_factors_to_rows", fit_factors_to_rows, "cells"_a, "weights"_a, "options"_a,
             "earlier"_a, "callback"_a);
  module.def("fit_factors_to_moments", fit_factors_to_moments, "moments"_a, "options"_a,
             "reliabilities"_a, "callback"_a);
  py::class_<factor::Scorer>(module, "FactorScorer", py::module_local())
      .def(py::init(&to_factor_scorer), "model"_a)
      .def("factor_covariance", factor_covariance)
      .def("score", score_factors, "cells"_a, "log_density"_a = py::none(),
           "factor_means"_a = py::none(), "factor_covariances"_a = py::none());
  module.def("draw_rows", draw_rows, "model"_a, "rows"_a, "scales"_a, "seed"_a, "into"_a);
}

}  // namespace loadstone::bindings
