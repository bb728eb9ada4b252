#include "loadstone/models/factor/restarts.hpp"

#include "loadstone/models/factor/selection.hpp"

namespace loadstone::factor {
namespace {

constexpr double kSmallUniqueness = 0.01;
constexpr Index kManyFeatures = 128;
constexpr double kClearGap = 3;
// A Spectrum's spare solutions start at random, and mean little before this many steps.
constexpr Index kSettlingSteps = 3;

// Whether a factor has settled on one feature, or nearly.
bool is_localised(const Ascent& ascent) {
  const Vector& psi = ascent.spectrum.uniquenesses();
  const Vector squares = ascent.spectrum.vectors().leftCols(ascent.factors).rowwise().squaredNorm();
  return squares.cwiseProduct(psi).maxCoeff() > kHighLeverage || psi.minCoeff() < kSmallUniqueness;
}

// Whether the last factor fits only noise. Its rivals then differ by a few units of likelihood.
bool is_overfactored(const Ascent& ascent, const Correlation& correlation) {
  const Index q = ascent.factors;
  return factor_gain(ascent.spectrum.values()[q - 1]) <
         0.5 * factor_price(correlation.size(), q, correlation.weight());
}

bool shows_trouble(const Ascent& ascent, const Correlation& correlation) {
  const Vector& values = ascent.spectrum.values();
  const Index q = ascent.factors;
  if (q == values.size()) return false;
  const bool at_bound = ascent.spectrum.uniquenesses().minCoeff() <= ascent.min_uniqueness;
  const bool fits_exactly = !at_bound && factor_gain(values[q]) < 1e-9;
  if (fits_exactly) return false;
  if (ascent.summary.stop != Stop::converged || is_localised(ascent)) return true;
  // A real factor is left out. However small its eigenvalue is here, another start may prefer it.
  if (promising_factors(ascent, correlation.weight()) > 0) return true;
  // Noise that is spread over many features hardly moves their uniquenesses, so the order of its
  // eigenvalues is the same from every start.
  if (correlation.size() > kManyFeatures && is_overfactored(ascent, correlation)) return false;
  return values[q - 1] - 1 < kClearGap * (values[q] - 1);
}

bool calls_for_search(const Ascent& first, const Correlation& correlation) {
  if (!can_afford_search(correlation, first.factors)) return false;
  const Index steps = length(first.summary.log_likelihoods);
  if (steps >= kSettlingSteps || first.spectrum.is_whole() || !correlation.is_stored()) {
    return shows_trouble(first, correlation);
  }
  Ascent settled = first;
  for (Index step = steps; step < kSettlingSteps; ++step) {
    settled.spectrum.move_to(first.spectrum.uniquenesses());
  }
  return shows_trouble(settled, correlation);
}

}  // namespace

bool restart(Ascent& best, Correlation& correlation, const Vector& centre,
             const RestartOptions& options, Random& random, const Monitor<Standardised>& monitor) {
  if (best.summary.stop == Stop::requested) return false;
  if (options.starts ? *options.starts == 1 : !calls_for_search(best, correlation)) return false;
  search(best, correlation, centre, options, random, monitor);
  return true;
}

}  // namespace loadstone::factor
