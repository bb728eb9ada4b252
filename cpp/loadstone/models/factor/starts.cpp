#include "loadstone/models/factor/starts.hpp"

#include "loadstone/models/factor/scout.hpp"

namespace loadstone::factor {

Vector perturbed(Vector uniquenesses, Random& random) {
  constexpr double kSpread = 1.75;
  for (double& uniqueness : uniquenesses) uniqueness *= std::exp(kSpread * random.normal());
  return uniquenesses;
}

Vector equal_uniquenesses(Index p, Index factors) {
  return Vector::Constant(p, Spectrum::solves_whole(p, spectrum_width(factors)) ? 0.5 : 1.0);
}

Ascent start_at(const Vector& uniquenesses, Correlation& correlation, Index factors,
                double min_uniqueness, Random random) {
  Spectrum spectrum(correlation, spectrum_width(factors), random);
  const Vector start = uniquenesses.cwiseMax(min_uniqueness).cwiseMin(1.0);
  spectrum.move_to(start);
  // Random vectors know nothing of the start, and a step taken from them would forget it.
  const int settling = spectrum.is_whole() || start.minCoeff() == 1 ? 0 : 2;
  for (int step = 0; step < settling; ++step) spectrum.move_to(start);
  return {std::move(spectrum), factors, min_uniqueness};
}

Ascent start_from(const Standardised& start, Correlation& correlation, double min_uniqueness,
                  Random random) {
  const Index factors = start.loadings.cols();
  Spectrum spectrum(correlation, spectrum_width(factors), random);
  spectrum.suggest(start.loadings);
  spectrum.move_to(start.uniquenesses);
  return {std::move(spectrum), factors, min_uniqueness};
}

bool suits_scout(const Correlation& correlation, Index factors) {
  return correlation.is_stored() && correlation.size() > 64 && 2 * factors <= correlation.size();
}

Ascent scouted_start(Standardised start, Correlation& correlation, Index factors,
                     double min_uniqueness, const StoppingRule& rule, Random random) {
  correlation.prepare_rough_products();
  Scout scout(correlation, start, factors, min_uniqueness, random);
  // Four of its steps cost about one iteration. After many, it is in a valley that needs Newton.
  scout.climb(4 * std::min<Index>(rule.max_iterations, 30),
              [&] { return scout.promise() < 10 * rule.tolerance; });
  return scout.has_started()
             ? start_from(scout.reached(), correlation, min_uniqueness, random)
             : start_at(start.uniquenesses, correlation, factors, min_uniqueness, random);
}

}  // namespace loadstone::factor
