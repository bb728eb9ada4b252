#include "loadstone/models/factor/incomplete.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/data/dependence.hpp"
#include "loadstone/models/factor/incomplete_restarts.hpp"
#include "loadstone/models/factor/incomplete_selection.hpp"
#include "loadstone/models/factor/selection.hpp"

namespace loadstone::factor {
namespace {

Parameters first_start(IncompleteProblem& problem) {
  const Options& options = problem.options;
  if (problem.em.past) return problem.as_start(problem.em.past->model);
  const Vector& noise = options.initial_noise_variance;
  if (options.initial_loadings.size() > 0) {
    return problem.as_start(
        problem.scaling.standardised({options.initial_mean, options.initial_loadings, noise}));
  }
  const Stage stage = Stage::unless_in_one(options.factors ? "starting" : "counting factors");
  Parameters model =
      options.factors ? problem.filled_start(*options.factors, true) : select_factors(problem);
  if (noise.size() > 0)
    model.noise_variance = noise.cwiseProduct(problem.em.standardiser.scale.cwiseAbs2());
  return problem.as_start(std::move(model));
}

Fit described(const IncompleteProblem& problem, Solution best) {
  Fit fit;
  fit.beats_independence =
      beats_independence(best.summary.log_likelihood(), problem.cells_per_row(), problem.varying,
                         best.model.factors(), problem.n());
  const double jacobian = problem.scaling.log_jacobian(problem.observed.shares);
  for (double& log_likelihood : best.summary.log_likelihoods) log_likelihood += jacobian;
  fit.parameters = problem.on_data_scale(std::move(best.model));
  fit.summary = std::move(best.summary);
  fit.moments = problem.observed;
  fit.observed_share = problem.observed.shares.mean();
  for (Index j = 0; !problem.em.past && j < problem.observed.shares.size(); ++j) {
    const double count =
        problem.observed.shares[j] * std::max<double>(problem.n(), problem.counted_rows);
    if (problem.observed.shares[j] < 0.999 && count < fit.parameters.factors() + 3.5)
      fit.scarce_columns.push_back(j);
  }
  if (const auto complete =
          problem.em.past ? std::nullopt : problem.rows.complete_at_hand(problem.varying)) {
    fit.dependent_columns = dependent_columns(
        *complete, problem.rows.rows().is_stream() ? problem.rows.rows() : *complete);
  }
  return fit;
}

}  // namespace

Fit fit_incomplete(const Source& source, const Options& options, const std::optional<Past>& past,
                   const Monitor<Parameters>& monitor) {
  IncompleteProblem problem(source, options, past);
  const auto watch = converting<Parameters>(
      monitor, [&](Parameters model) { return problem.on_data_scale(std::move(model)); });
  Solution best{first_start(problem), {}};
  {
    const Stage stage = Stage::unless_in_one("fitting");
    best = problem.climb(std::move(best.model), options.rule, watch);
  }
  if (!past && best.summary.stop != Stop::requested) restart(problem, best, watch);
  return described(problem, std::move(best));
}

}  // namespace loadstone::factor
