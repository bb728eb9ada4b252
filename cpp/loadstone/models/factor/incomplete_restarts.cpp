#include "loadstone/models/factor/incomplete_restarts.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/completion.hpp"
#include "loadstone/models/factor/starts.hpp"
#include "loadstone/solver/starts.hpp"

namespace loadstone::factor {
namespace {

constexpr StoppingRule kCompletionSteps{1e-3, 8};
constexpr Index kMostCompletedColumns = 256;
constexpr Index kCompletedRows = 5000;
constexpr Index kProposals = 48;

// Maxima of the completed covariance, the highest first.
std::vector<Parameters> proposals(IncompleteProblem& problem, const Parameters& model,
                                  Index count) {
  Matrix covariance = product(model.loadings, model.loadings.transpose());
  covariance.diagonal() += model.noise_variance;
  const Source rows = problem.rows.thinned(kCompletedRows, problem.random);
  const Moments completed =
      complete_moments(rows, problem.observed, kCompletionSteps, covariance).moments;
  Options options;
  options.factors = model.factors();
  options.starts = 1;
  options.min_uniqueness = problem.options.min_uniqueness;
  options.rule = {1e-6, 100};
  const Vector centre = model.noise_variance.cwiseMax(0.1 * model.noise_variance.mean());
  std::vector<Options> trials(count, options);
  for (Index i = 1; i < count; ++i) {
    trials[i].initial_noise_variance =
        perturbed(centre, problem.random).cwiseProduct(problem.observed.variance);
  }
  std::vector<Fit> fits(count);
  parallel_for_uneven(count, 1e4 * count * covariance.size(), [&](Index i, int) {
    fits[i] = fit_moments(completed, std::nullopt, trials[i]);
  });
  std::stable_sort(fits.begin(), fits.end(), [](const Fit& a, const Fit& b) {
    return a.summary.log_likelihood() > b.summary.log_likelihood();
  });
  std::vector<Parameters> distinct;
  for (Index i = 0; i < count; ++i) {
    if (i > 0 && fits[i - 1].summary.log_likelihood() - fits[i].summary.log_likelihood() < 3e-5)
      continue;
    distinct.push_back(
        problem.as_start(problem.scaling.standardised(std::move(fits[i].parameters))));
  }
  return distinct;
}

// The number of further climbs that may be spent.
Index affordable_climbs(const Source& rows, Index q) {
  const double cells = 1.0 * rows.counted_rows() * rows.columns();
  return 1 + static_cast<Index>(std::min(1e11 / (50 * cells * (100 + q * (q + 10))), 14.0));
}

Parameters random_start(IncompleteProblem& problem, const Parameters& like) {
  const Index p = like.features();
  return problem.as_start({like.mean, Matrix::Zero(p, like.factors()), Vector::Ones(p)});
}

}  // namespace

void restart(IncompleteProblem& problem, Solution& best, const Monitor<Parameters>& monitor) {
  const Index p = problem.observed.mean.size();
  const bool localised = is_localised(best.model), may_be_mirrored = problem.reflections.size() > 0;
  const bool wanted = problem.options.starts
                          ? *problem.options.starts > 1
                          : problem.options.solver != Solver::em &&
                                (problem.in_trouble || localised || may_be_mirrored);
  if (!wanted) return;
  const Stage stage = Stage::unless_in_one("trying other starts");
  Index climbs = problem.options.starts
                     ? *problem.options.starts - 1
                     : affordable_climbs(problem.rows.rows(), best.model.factors());
  std::vector<Parameters> starts;
  if (p <= kMostCompletedColumns && problem.n() > p)
    starts = proposals(problem, best.model, p <= 64 ? kProposals : 8);
  if (length(starts) == 1 && !localised) starts.clear();

  const StoppingRule rough{std::max(problem.options.rule.tolerance, 1e-5),
                           problem.options.rule.max_iterations};
  Solution leader = best;
  problem.try_reflections(leader, rough);
  // Unless more were asked for, random starts are tried only where reflections may be needed.
  if (!problem.options.starts) {
    climbs = std::min(climbs, std::max<Index>(length(starts), may_be_mirrored ? 8 : 0));
  }
  const auto prepare = [&](Index i) {
    Parameters start = i < length(starts) ? starts[i] : random_start(problem, best.model);
    return [&, start = std::move(start)] { return problem.climb(start, rough); };
  };
  run_starts({{0, climbs}}, prepare, [&](Index, Solution next) {
    if (leader.yield_to(std::move(next), rough.tolerance)) problem.try_reflections(leader, rough);
    return true;
  });
  if (leader.objective > best.objective) {
    best = problem.climb(std::move(leader.model), problem.options.rule, monitor);
  }
}

}  // namespace loadstone::factor
