#include "conversions.hpp"
#include "loadstone/emission/factor/posterior.hpp"
#include "loadstone/models/factor/draws.hpp"
#include "loadstone/models/factor/incomplete.hpp"
#include "loadstone/models/factor/scores.hpp"
#include "loadstone/models/factor/validity.hpp"

namespace loadstone::bindings {
namespace {

using Positions = py::array_t<Index, py::array::c_style>;

// Parameters travel as (mean, components, noise_variance).
factor::Parameters to_factor_parameters(const py::tuple& model) {
  factor::Parameters parameters{to_vector(model[0].cast<Doubles>()),
                                to_transposed_matrix(model[1].cast<Doubles>()),
                                to_vector(model[2].cast<Doubles>())};
  factor::require_valid(parameters);
  return parameters;
}

factor::Options to_factor_options(const py::dict& given, Index features) {
  factor::Options options;
  options.factors = given["factors"].cast<std::optional<Index>>();
  if (given["solver"].cast<std::string>() == "em") options.solver = factor::Solver::em;
  const auto method = given["method"].cast<std::string>();
  if (method != "ml")
    options.method =
        method == "mdfa" ? factor::Method::decomposition : factor::Method::least_squares;
  options.min_uniqueness = given["min_uniqueness"].cast<double>();
  options.starts = given["starts"].cast<std::optional<Index>>();
  options.rule = {given["tol"].cast<double>(), given["max_iter"].cast<Index>()};
  options.seed = given["seed"].cast<std::uint64_t>();
  if (!given["noise_variance"].is_none()) {
    options.initial_noise_variance = to_vector(given["noise_variance"].cast<Doubles>());
    require_columns(features, options.initial_noise_variance.size());
    factor::require_variances(options.initial_noise_variance);
  }
  if (!given["components"].is_none()) {
    options.initial_loadings = to_transposed_matrix(given["components"].cast<Doubles>());
    options.initial_mean = to_vector(given["mean"].cast<Doubles>());
    factor::require_valid(
        {options.initial_mean, options.initial_loadings, options.initial_noise_variance});
    if (options.factors != options.initial_loadings.cols()) {
      throw py::value_error("The model's arrays disagree on the number of factors.");
    }
  }
  if (given.contains("width")) options.unknown_width = given["width"].cast<Index>();
  if (given.contains("reliabilities")) {
    options.reliabilities = to_vector(given["reliabilities"].cast<Doubles>());
  }
  return options;
}

// Runs solve(options, monitor) without the GIL.
template <class Solve>
py::dict fit_factors(Index features, const py::dict& given, const py::object& callback,
                     Solve&& solve) {
  const factor::Options options = to_factor_options(given, features);
  const auto monitor = to_monitor<factor::Parameters>(callback, from_factor_parameters);
  factor::Fit fit = released([&] { return solve(options, monitor); });
  py::dict result = from_convergence(fit.convergence);
  result["parameters"] = from_factor_parameters(std::move(fit.parameters));
  result["beats_independence"] = fit.beats_independence;
  result["dependent_columns"] = fit.dependent_columns;
  result["weight"] = fit.moments.weight;
  result["variance"] = Vector(fit.moments.variance);
  result["scarce_columns"] = fit.scarce_columns;
  result["observed_share"] = fit.observed_share;
  result["moments"] = py::none();
  if (fit.moments.has_covariance()) result["moments"] = from_moments(std::move(fit.moments));
  return result;
}

}  // namespace

void bind_factor(py::module_& module) {
  module.def("fit_factors_to_rows", [](const py::object& cells, const Weights& weights,
                                       const py::dict& given, const py::object& callback) {
    const Input input(cells, weights);
    const Source& source = input.source();
    std::optional<factor::Past> past;
    if (given.contains("past")) {
      past = {to_factor_parameters(given["past"]), given["past_weight"].cast<double>()};
      require_columns(source.columns(), past->model.features());
      if (given["factors"].cast<Index>() != past->model.factors()) {
        throw py::value_error("The model's arrays disagree on the number of factors.");
      }
    }
    return fit_factors(source.columns(), given, callback,
                       [&](const auto& options, const auto& monitor) {
                         return past ? factor::fit_incomplete(source, options, past, monitor)
                                     : factor::fit_rows(source, options, monitor);
                       });
  });
  module.def("fit_factors_to_moments", [](const py::tuple& native, const py::dict& given,
                                          const py::object& callback) {
    const Moments moments = to_moments(native);
    return fit_factors(
        moments.mean.size(), given, callback, [&](const auto& options, const auto& monitor) {
          factor::Fit fit = factor::fit_moments(moments, std::nullopt, options, monitor);
          fit.moments = {moments.weight, moments.mean, moments.variance, {}};
          return fit;
        });
  });
  module.def(
      "score_factors", [](const py::tuple& model, const py::object& cells, const py::dict& arrays) {
        const factor::Parameters parameters = to_factor_parameters(model);
        const Table table = to_table(cells);
        const Index q = parameters.factors();
        const factor::Outputs outputs{to_output(arrays, "log_density", table.rows, 1),
                                      to_output(arrays, "factor_means", table.rows, q),
                                      to_output(arrays, "factor_covariances", table.rows, q * q)};
        released([&] { factor::score(parameters, table, outputs); });
      });
  // Into the listed rows of `arrays["rows"]`, or all of them.
  module.def("draw_rows", [](const py::tuple& model, const std::optional<Positions>& listed,
                             const Doubles& scales, std::uint64_t seed, const py::dict& arrays) {
    const factor::Parameters parameters = to_factor_parameters(model);
    const Index n = py::len(arrays["rows"]);
    const Rows rows = listed ? Rows(listed->data(), listed->size()) : Rows(Range{0, n});
    const Output output = to_output(arrays, "rows", n, parameters.features());
    const Vector row_scales = to_vector(scales);
    released([&] { factor::draw(parameters, rows, row_scales, seed, output); });
  });
  module.def("factor_covariance", [](const py::tuple& model) {
    const factor::Parameters parameters = to_factor_parameters(model);
    return factor::Posterior(parameters, parameters.mean).factor_covariance();
  });
}

}  // namespace loadstone::bindings
