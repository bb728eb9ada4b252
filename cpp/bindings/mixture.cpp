#include "conversions.hpp"
#include "loadstone/models/factor/validity.hpp"
#include "loadstone/models/mixture/online.hpp"
#include "loadstone/models/mixture/scores.hpp"
#include "loadstone/models/mixture/signal.hpp"

namespace loadstone::bindings {
namespace {

// Parameters travel as (weights, means, components, noise_variance, degrees_of_freedom).
mixture::Parameters to_mixture_parameters(const py::tuple& model) {
  mixture::Parameters parameters{
      to_vector(model[0].cast<Doubles>()), {}, to_vector(model[4].cast<Doubles>())};
  const auto means = model[1].cast<Doubles>(), components = model[2].cast<Doubles>(),
             noise = model[3].cast<Doubles>();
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

py::tuple from_mixture_parameters(const mixture::Parameters& parameters) {
  const Index count = parameters.size(), q = parameters.factors(), p = parameters.features();
  Doubles means({count, p}), components({count, q, p}), noise({count, p});
  for (Index k = 0; k < count; ++k) {
    const factor::Parameters& component = parameters.components[k];
    std::copy_n(component.mean.data(), p, means.mutable_data() + k * p);
    std::copy_n(component.loadings.data(), p * q, components.mutable_data() + k * p * q);
    std::copy_n(component.noise_variance.data(), p, noise.mutable_data() + k * p);
  }
  return py::make_tuple(Vector(parameters.weights), means, components, noise,
                        Vector(parameters.degrees_of_freedom));
}

// Ties travel as (grid, values, extra).
mixture::Ties to_ties(const py::handle& given, Index columns) {
  const auto [grid, values, extra] = given.cast<std::tuple<Vector, Matrix, Matrix>>();
  for (Index size : {grid.size(), values.cols(), extra.cols()}) require_columns(columns, size);
  if (values.rows() != extra.rows())
    throw py::value_error("The model's arrays disagree on its size.");
  return {grid, values, extra};
}

mixture::Options to_mixture_options(const py::dict& given, Index columns) {
  mixture::Options options;
  options.components = given["components"].cast<Index>();
  options.factors = given["factors"].cast<Index>();
  const auto noise = given["noise"].cast<std::string>();
  if (noise == "shared") options.noise = mixture::Noise::shared;
  if (noise == "isotropic") options.noise = mixture::Noise::isotropic;
  if (given["is_full"].cast<bool>()) options.covariance = mixture::Covariance::full;
  options.ridge = given["ridge"].cast<double>();
  options.noise_prior = given["noise_prior"].cast<double>();
  options.degrees_of_freedom = given["degrees_of_freedom"].cast<std::optional<double>>();
  options.starts = given["starts"].cast<Index>();
  options.moves = given["moves"].cast<bool>();
  options.pruning = given["pruning"].cast<std::optional<bool>>();
  options.tolerance = given["tol"].cast<std::optional<double>>();
  options.max_iterations = given["max_iter"].cast<Index>();
  options.seed = given["seed"].cast<std::uint64_t>();
  if (!given["initial"].is_none()) options.initial = to_mixture_parameters(given["initial"]);
  if (!given["prior"].is_none()) {
    const py::tuple prior = given["prior"];
    options.initial_prior = {0, to_vector(prior[0].cast<Doubles>()),
                             to_vector(prior[1].cast<Doubles>())};
  }
  if (!given["ties"].is_none()) options.initial_ties = to_ties(given["ties"], columns);
  return options;
}

}  // namespace

void bind_mixture(py::module_& module) {
  module.def("fit_mixture", [](const py::object& cells, const Weights& weights,
                               const py::dict& given, const py::object& callback) {
    const Input input(cells, weights);
    const Source& source = input.source();
    const mixture::Options options = to_mixture_options(given, source.columns());
    if (options.initial) require_columns(source.columns(), options.initial->features());
    const auto monitor = to_monitor<mixture::Parameters>(callback, from_mixture_parameters);
    const auto memory = given["memory"].cast<std::optional<std::pair<double, double>>>();
    const mixture::Fit fit = released([&] {
      return memory ? mixture::step_online(source, options, {memory->first, memory->second})
                    : mixture::fit(source, options, monitor);
    });
    py::dict result = from_convergence(fit.convergence);
    result["parameters"] = from_mixture_parameters(fit.parameters);
    result["objectives"] = fit.objectives;
    result["prior"] = py::make_tuple(Vector(fit.prior.within), Vector(fit.prior.quiet_share));
    result["ties"] =
        py::make_tuple(Vector(fit.ties.grid), Matrix(fit.ties.values), Matrix(fit.ties.extra));
    result["weight"] = fit.weight;
    result["dependent_columns"] = fit.dependent_columns;
    return result;
  });
  module.def("blur_cost", [](const py::object& cells, const Weights& weights,
                             const py::tuple& model, const py::tuple& given) {
    const Input input(cells, weights);
    const mixture::Parameters parameters = to_mixture_parameters(model);
    require_columns(input.source().columns(), parameters.features());
    const mixture::Ties ties = to_ties(given, parameters.features());
    return released([&] { return mixture::blur_cost(input.source(), parameters, ties); });
  });
  module.def("estimate_signal",
             [](const py::tuple& model, const py::object& cells, const py::dict& arrays) {
               const mixture::Parameters parameters = to_mixture_parameters(model);
               const Table table = to_table(cells);
               const auto output = [&](const char* name) {
                 return to_output(arrays, name, table.rows, table.columns);
               };
               const mixture::SignalOutputs outputs{output("signal"), output("completed"),
                                                    output("deviation")};
               released([&] { mixture::estimate_signal(parameters, table, outputs); });
             });
  module.def(
      "score_mixture", [](const py::tuple& model, const py::object& cells, const py::dict& arrays) {
        const mixture::Parameters parameters = to_mixture_parameters(model);
        const Table table = to_table(cells);
        const Index count = parameters.size(), q = parameters.factors();
        const auto output = [&](const char* name, Index width) {
          return to_output(arrays, name, table.rows, width);
        };
        const mixture::Outputs outputs{output("log_density", 1), output("labels", 1),
                                       output("responsibilities", count), output("factor_means", q),
                                       output("weighted_factors", count * q)};
        released([&] { mixture::score(parameters, table, outputs); });
      });
}

}  // namespace loadstone::bindings
