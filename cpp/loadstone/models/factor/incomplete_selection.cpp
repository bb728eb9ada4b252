#include "loadstone/models/factor/incomplete_selection.hpp"

#include "loadstone/kernels/tall.hpp"
#include "loadstone/models/factor/selection.hpp"

namespace loadstone::factor {
namespace {

// Whether even the weakest factor is worth twice its price, and rests on many features.
bool plainly_needs_all(const IncompleteProblem& problem, const Parameters& model) {
  const Vector seen = model.noise_precision().cwiseProduct(problem.observed.shares);
  const Vector strengths =
      eigensystem(weighted_inner_products(model.loadings, seen, model.loadings)).values;
  return !is_localised(model) &&
         factor_gain(1 + strengths.minCoeff()) >
             2 * factor_price(problem.varying, model.factors(), problem.n());
}

}  // namespace

Parameters select_factors(IncompleteProblem& problem) {
  const Choice& filled = problem.options.filled_choice;
  const double share = problem.cells_per_row() / problem.varying;
  const Prices prices{problem.varying, problem.n(), share, filled.least_gain, filled.dispersion};
  const StoppingRule rough{0.25 * prices.of_factors(0, 1), 30};
  const auto score = [&](const Solution& solution) {
    return 2 * solution.summary.log_likelihood() - prices.of_factors(0, solution.model.factors());
  };
  // A column that is observed about q times is fitted exactly, whatever it holds.
  Vector counts = problem.observed.shares * std::min<double>(problem.n(), problem.counted_rows);
  std::sort(counts.begin(), counts.end());
  Index most = most_factors(problem.varying, counts[counts.size() / 10] - 1);
  // The likelihood would take back the factors of outlying rows and of coarse columns.
  if (filled.reduced) most = std::min(most, filled.factors);
  Solution best = problem.climb(problem.filled_start(std::min(filled.factors, most), true), rough);
  problem.try_reflections(best, rough);
  const Index first = best.model.factors();
  for (Index direction : {1, -1}) {
    if (best.model.factors() != first) break;
    if (direction < 0 && problem.reflections.size() == 0 && plainly_needs_all(problem, best.model))
      break;
    const Index patience = problem.varying <= 64 ? 2 : 1;
    for (Index q = first + direction; q >= 1 && q <= most; q += direction) {
      if (std::abs(q - best.model.factors()) > patience) break;
      Solution next = problem.climb(problem.filled_start(q, false), rough);
      problem.try_reflections(next, rough);
      if (score(next) > score(best)) best = std::move(next);
    }
  }
  return std::move(best.model);
}

}  // namespace loadstone::factor
