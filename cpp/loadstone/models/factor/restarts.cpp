#include "loadstone/models/factor/restarts.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/models/factor/em.hpp"
#include "loadstone/models/factor/selection.hpp"
#include "loadstone/solver/starts.hpp"

namespace loadstone::factor {
namespace {

constexpr double kSpread = 1.5;
constexpr double kSmallUniqueness = 0.01;
constexpr Index kManyFeatures = 128;
constexpr double kClearGap = 3;
constexpr Index kBatch = 8;
constexpr Index kMostStarts = 96;
// Restarts stop this near their maximum. Only a winner goes the whole way.
constexpr double kRoughTolerance = 1e-6;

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

// The operations in one iteration, were the cheaper form of the operator used.
double iteration_work(double n, double p, Index factors) {
  const double r = spectrum_width(factors);
  // An eigenproblem runs far below the speed of a product.
  const auto eigenproblem = [](double size) { return 60 * size * size * (size + 40); };
  if (Spectrum::solves_whole(static_cast<Index>(p), static_cast<Index>(r))) return eigenproblem(p);
  const double stored = p <= kMostStoredColumns ? 2 * p * r : kInfinity;
  return eigenproblem(3 * r) + 200 * p * r * r + std::min(stored, n * (4 * r + 40)) * p;
}

// It does not depend on how the operator is served, so that every source of the same data gets the
// same search.
Index affordable_starts(const Ascent& first, const Correlation& correlation) {
  constexpr double kUsualIterations = 25;
  const Index factors = first.factors;
  const double n = correlation.weight(), p = correlation.size();
  const double free_work = is_overfactored(first, correlation) ? 8e9 : 4e10;
  const double allowed = free_work + 50 * n * p * (factors + 10);
  const double starts = allowed / (kUsualIterations * iteration_work(n, p, factors));
  return 1 + static_cast<Index>(std::min<double>(starts, kMostStarts));
}

// The maxima found so far. The share of starts that found a maximum which no other start found
// estimates the chance that the next finds a new one (Good and Turing).
class Maxima {
 public:
  void add(double log_likelihood) { found_.push_back(log_likelihood); }

  bool look_complete() const {
    Index lone = 0, distinct = 0;
    for (Index i = 0; i < length(found_); ++i) {
      const auto same = [&](double other) {
        return std::abs(other - found_[i]) < 30 * kRoughTolerance;
      };
      lone += std::count_if(found_.begin(), found_.end(), same) == 1;
      distinct += std::none_of(found_.begin(), found_.begin() + i, same);
    }
    return length(found_) >= 16 * distinct && lone * 24 < length(found_);
  }

 private:
  std::vector<double> found_;
};

}  // namespace

Vector perturbed(Vector uniquenesses, Random& random) {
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

Index restart(Ascent& best, Correlation& correlation, const Vector& first_start,
              const RestartOptions& options, Random& random, const Monitor<Standardised>& monitor) {
  const Index q = best.factors;
  const Index limit = options.starts.value_or(
      shows_trouble(best, correlation) ? affordable_starts(best, correlation) : 1);
  const StoppingRule rough{std::max(options.rule.tolerance, kRoughTolerance),
                           options.rule.max_iterations};
  if (limit == 1 || best.summary.stop == Stop::requested) return 1;
  const Stage stage = Stage::unless_in_one("trying other starts");
  const auto prepare = [&](Index number) {
    return [&, number, generator = random.split()]() mutable {
      const Vector start =
          number == 1 ? Vector::Ones(first_start.size()) : perturbed(first_start, generator);
      Ascent ascent = start_at(start, correlation, q, best.min_uniqueness, generator);
      ascent.climb(rough);
      return ascent;
    };
  };
  Maxima maxima;
  maxima.add(best.log_likelihood());
  const auto judge = [&](Index number, Ascent ascent) {
    maxima.add(ascent.log_likelihood());
    // Rounding must not choose between equal maxima.
    const double margin =
        options.rule.tolerance + 4 * likelihood_rounding(best.spectrum.uniquenesses());
    if (ascent.log_likelihood() > best.log_likelihood() + margin) {
      ascent.climb(options.rule);
      best = std::move(ascent);
    }
    // It stops only after a whole batch, so that every source of the same data gets one search.
    if (number % kBatch != 0 && number < limit - 1) return true;
    if (monitor && monitor([&] { return best.model(); })) best.summary.stop = Stop::requested;
    return best.summary.stop != Stop::requested && (options.starts || !maxima.look_complete());
  };
  // A product from the rows is parallel in itself, and large enough to keep one result at a time.
  const Index at_once = correlation.is_stored() ? kBatch : 1;
  const double work = 10 * iteration_work(correlation.weight(), correlation.size(), q);
  return 1 + run_starts({{1, limit - 1}, at_once, work}, prepare, judge);
}

}  // namespace loadstone::factor
