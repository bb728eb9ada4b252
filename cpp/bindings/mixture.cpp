#include "conversions.hpp"
#include "loadstone/models/factor/validity.hpp"
#include "loadstone/models/mixture/online.hpp"
#include "loadstone/models/mixture/scores.hpp"
#include "loadstone/models/mixture/signal.hpp"

namespace pybind11::detail {

template <>
struct type_caster<loadstone::mixture::Noise> : named_enum<loadstone::mixture::Noise> {
  using Noise = loadstone::mixture::Noise;
  static constexpr auto name = const_name("typing.Literal['diagonal', 'shared', 'isotropic']");
  static constexpr Name kNames[] = {
      {"diagonal", Noise::diagonal}, {"shared", Noise::shared}, {"isotropic", Noise::isotropic}};
};

}  // namespace pybind11::detail

namespace loadstone::bindings {
namespace {

// Weights, means, components, noise variance and degrees of freedom.
using MixtureArrays = std::tuple<Doubles, Doubles, Doubles, Doubles, Doubles>;
using PriorArrays = std::tuple<Array, Array>;       // within, quiet share
using TieArrays = std::tuple<Array, Array, Array>;  // grid, values, extra

struct MixtureFit : Convergence {
  MixtureArrays parameters;
  std::vector<double> objectives;
  PriorArrays prior;
  TieArrays ties;
  double weight;
  std::vector<Indices> dependent_columns;
};

mixture::Parameters to_mixture_parameters(const MixtureArrays& model) {
  const auto& [weights, means, components, noise, degrees] = model;
  mixture::Parameters parameters{to_vector(weights), {}, to_vector(degrees)};
  if (components.ndim() != 3) throw py::value_error("The model's components are not (K, q, p).");
  const Index count = parameters.size(), q = components.shape(1), p = components.shape(2);
  if (components.shape(0) != count || means.size() != count * p || noise.size() != count * p ||
      parameters.degrees_of_freedom.size() != count || parameters.occupied().empty()) {
    throw py::value_error("The model's arrays disagree on its size.");
  }
  for (Index k = 0; k < count; ++k) {
    parameters.components.push_back({Eigen::Map<const Vector>(means.data() + k * p, p),
                                     Eigen::Map<const Matrix>(components.data() + k * p * q, p, q),
                                     Eigen::Map<const Vector>(noise.data() + k * p, p)});
    factor::require_valid(parameters.components.back());
  }
  factor::require_finite(parameters.weights);
  if (parameters.weights.minCoeff() < 0 || !(parameters.degrees_of_freedom.array() > 0).all()) {
    throw py::value_error(
        "The model has a negative weight, or degrees of freedom that are not positive.");
  }
  return parameters;
}

MixtureArrays from_mixture_parameters(const mixture::Parameters& parameters) {
  const Index count = parameters.size(), q = parameters.factors(), p = parameters.features();
  Doubles means({count, p}), components({count, q, p}), noise({count, p});
  for (Index k = 0; k < count; ++k) {
    const factor::Parameters& component = parameters.components[k];
    std::copy_n(component.mean.data(), p, means.mutable_data() + k * p);
    std::copy_n(component.loadings.data(), p * q, components.mutable_data() + k * p * q);
    std::copy_n(component.noise_variance.data(), p, noise.mutable_data() + k * p);
  }
  return {Doubles(to_array(parameters.weights)), means, components, noise,
          Doubles(to_array(parameters.degrees_of_freedom))};
}

mixture::Ties to_ties(const TieArrays& given, Index columns) {
  const Vector grid = to_vector(Doubles(std::get<0>(given)));
  const Matrix values = to_transposed_matrix(Doubles(std::get<1>(given))).transpose();
  const Matrix extra = to_transposed_matrix(Doubles(std::get<2>(given))).transpose();
  for (Index size : {grid.size(), values.cols(), extra.cols()}) require_columns(columns, size);
  if (values.rows() != extra.rows())
    throw py::value_error("The model's arrays disagree on its size.");
  return {grid, values, extra};
}

mixture::Options to_mixture_options(Index components, Index factors, mixture::Noise noise,
                                    bool is_full, double ridge, double noise_prior,
                                    std::optional<double> degrees_of_freedom, Index starts,
                                    bool moves, std::optional<bool> pruning,
                                    std::optional<double> tolerance, Index max_iterations,
                                    std::uint64_t seed, const std::optional<MixtureArrays>& initial,
                                    const std::optional<PriorArrays>& prior) {
  mixture::Options options;
  options.components = components;
  options.factors = factors;
  options.noise = noise;
  if (is_full) options.covariance = mixture::Covariance::full;
  options.ridge = ridge;
  options.noise_prior = noise_prior;
  options.degrees_of_freedom = degrees_of_freedom;
  options.starts = starts;
  options.moves = moves;
  options.pruning = pruning;
  options.tolerance = tolerance;
  options.max_iterations = max_iterations;
  options.seed = seed;
  if (initial) options.initial = to_mixture_parameters(*initial);
  if (prior) {
    const auto& [within, quiet_share] = *prior;
    options.initial_prior = {0, to_vector(Doubles(within)), to_vector(Doubles(quiet_share))};
  }
  return options;
}

// Runs solve(source) without the GIL.
template <class Solve>
MixtureFit solve_mixture(const Input& input, const mixture::Options& options, Solve&& solve) {
  const Index p = input.source().columns();
  if (options.initial) require_columns(p, options.initial->features());
  if (const auto& prior = options.initial_prior) {
    for (Index size : {prior->within.size(), prior->quiet_share.size()}) require_columns(p, size);
  }
  const mixture::Fit fit = released([&] { return solve(input.source()); });
  return {fit.summary,
          from_mixture_parameters(fit.parameters),
          fit.objectives,
          {to_array(fit.prior.within), to_array(fit.prior.quiet_share)},
          {to_array(fit.ties.grid), to_array(fit.ties.values), to_array(fit.ties.extra)},
          fit.weight,
          fit.dependent_columns};
}

MixtureFit fit_mixture(const py::object& cells, const Weights& weights,
                       const mixture::Options& options, const Callback<MixtureArrays>& callback) {
  const auto monitor = to_monitor<mixture::Parameters>(callback, from_mixture_parameters);
  return solve_mixture(Input(cells, weights), options, [&](const Source& source) {
    return mixture::fit(source, options, monitor);
  });
}

MixtureFit step_mixture(const py::object& cells, const Weights& weights, mixture::Options options,
                        const std::optional<TieArrays>& ties, double past_weight,
                        double forgotten) {
  const Input input(cells, weights);
  if (!options.initial || !options.initial_prior) {
    throw py::value_error("A mini-batch step needs a fitted model and its prior.");
  }
  if (ties) options.initial_ties = to_ties(*ties, input.source().columns());
  return solve_mixture(input, options, [&](const Source& source) {
    return mixture::step_online(source, options, {past_weight, forgotten});
  });
}

double cost_of_blur(const py::object& cells, const Weights& weights, const MixtureArrays& model,
                    const TieArrays& given) {
  const Input input(cells, weights);
  const mixture::Parameters parameters = to_mixture_parameters(model);
  require_columns(input.source().columns(), parameters.features());
  const mixture::Ties ties = to_ties(given, parameters.features());
  return released([&] { return mixture::blur_cost(input.source(), parameters, ties); });
}

mixture::SignalEstimator to_signal_estimator(const MixtureArrays& model) {
  const mixture::Parameters parameters = to_mixture_parameters(model);
  return released([&] { return mixture::SignalEstimator(parameters); });
}

void signal_of_rows(const mixture::SignalEstimator& estimator, const py::object& cells,
                    const Into& signal, const Into& completed, const Into& deviation) {
  const Table table = to_table(cells);
  const Index n = table.rows, p = table.columns;
  const mixture::SignalOutputs outputs{to_output(signal, n, p), to_output(completed, n, p),
                                       to_output(deviation, n, p)};
  released([&] { estimator.estimate(table, outputs); });
}

std::unique_ptr<mixture::Scorer> to_mixture_scorer(const MixtureArrays& model) {
  mixture::Parameters parameters = to_mixture_parameters(model);
  return released([&] { return std::make_unique<mixture::Scorer>(std::move(parameters)); });
}

void score_mixture(const mixture::Scorer& scorer, const py::object& cells, const Into& log_density,
                   const Into& labels, const Into& responsibilities, const Into& factor_means,
                   const Into& weighted_factors) {
  const mixture::Parameters& parameters = scorer.parameters();
  const Table table = to_table(cells);
  const Index n = table.rows, count = parameters.size(), q = parameters.factors();
  const mixture::Outputs outputs{
      to_output(log_density, n, 1), to_output(labels, n, 1), to_output(responsibilities, n, count),
      to_output(factor_means, n, q), to_output(weighted_factors, n, count * q)};
  released([&] { scorer.score(table, outputs); });
}

}  // namespace

void bind_mixture(py::module_& module) {
  py::class_<mixture::Options>(module, "MixtureOptions", py::module_local())
      .def(py::init(&to_mixture_options), "components"_a, "factors"_a, py::kw_only(), "noise"_a,
           "is_full"_a, "ridge"_a, "noise_prior"_a, "degrees_of_freedom"_a, "starts"_a, "moves"_a,
           "pruning"_a, "tol"_a, "max_iter"_a, "seed"_a, "initial"_a, "prior"_a)
      .def_readonly("components", &mixture::Options::components)
      .def_readonly("noise_prior", &mixture::Options::noise_prior)
      .def_readonly("max_iter", &mixture::Options::max_iterations);
  py::class_<MixtureFit, Convergence>(module, "MixtureFit", py::module_local())
      .def_readonly("parameters", &MixtureFit::parameters)
      .def_readonly("objectives", &MixtureFit::objectives)
      .def_readonly("prior", &MixtureFit::prior)
      .def_readonly("ties", &MixtureFit::ties)
      .def_readonly("weight", &MixtureFit::weight)
      .def_readonly("dependent_columns", &MixtureFit::dependent_columns);
  module.def("fit_mixture", fit_mixture, "cells"_a, "weights"_a, "options"_a, "callback"_a);
  module.def("step_mixture", step_mixture, "cells"_a, "weights"_a, "options"_a, "ties"_a,
             "past_weight"_a, "forgotten"_a);
  module.def("blur_cost", cost_of_blur, "cells"_a, "weights"_a, "model"_a, "ties"_a);
  py::class_<mixture::SignalEstimator>(module, "SignalEstimator", py::module_local())
      .def(py::init(&to_signal_estimator), "model"_a)
      .def("estimate", signal_of_rows, "cells"_a, "signal"_a = py::none(),
           "completed"_a = py::none(), "deviation"_a = py::none());
  py::class_<mixture::Scorer>(module, "MixtureScorer", py::module_local())
      .def(py::init(&to_mixture_scorer), "model"_a)
      .def("score", score_mixture, "cells"_a, "log_density"_a = py::none(), "labels"_a = py::none(),
           "responsibilities"_a = py::none(), "factor_means"_a = py::none(),
           "weighted_factors"_a = py::none());
}

}  // namespace loadstone::bindings
