#include "loadstone/factor/selection.hpp"

#include "loadstone/factor/restarts.hpp"

namespace loadstone::factor {
namespace {

// Enough spare solutions that a factor which BIC would take cannot hide from a few products.
constexpr Index kSpareSolutions = 6;
constexpr Index kFirstWidth = 16;
// Up to this size fits are cheap, and refitting changes much, so neighbours are always fitted.
constexpr Index kAlwaysInDoubt = 64;

class Selector {
 public:
  Selector(Correlation& correlation, Random& random)
      : correlation_(correlation),
        random_(random),
        p_(correlation.size()),
        n_(correlation.weight()),
        most_(most_factors(p_, n_)) {}

  void grow(Ascent& ascent) const {
    for (;;) {
      const Index followed = ascent.spectrum.values().size();
      const bool full = ascent.factors == followed;
      const Index wanted = full ? 2 * followed : ascent.factors + kSpareSolutions;
      ascent.spectrum.widen(std::max(kFirstWidth, wanted));
      // New vectors start at random, and need products before their values mean anything.
      const bool widened = std::max(kFirstWidth, wanted) > followed;
      for (int step = 0; !ascent.spectrum.is_whole() && step < (widened ? 2 : 1); ++step) {
        const Vector next = ProfileDerivatives(ascent.spectrum, ascent.factors).em_uniquenesses();
        ascent.spectrum.move_to(next.cwiseMax(ascent.min_uniqueness).cwiseMin(1.0));
      }
      if (ascent.spectrum.values().size() < std::min(p_, ascent.factors + 1)) {
        ascent.spectrum.move_to(Vector(ascent.spectrum.uniquenesses()));
      }
      if (take_paying_factors(ascent) && !ascent.spectrum.is_whole()) continue;
      climb_roughly(ascent);
      if (!take_paying_factors(ascent)) return;
    }
  }

  // Fits neighbours in one direction for as long as BIC may fall.
  void walk(Ascent& best, Index direction) const {
    const Index patience = p_ <= kAlwaysInDoubt && direction > 0 ? 2 : 1;
    std::optional<Ascent> last;
    for (Index q = best.factors + direction; q >= 1 && q <= most_; q += direction) {
      const Ascent& from = last ? *last : best;
      if (std::abs(q - best.factors) > patience || !in_doubt(from, std::max(q, from.factors)))
        break;
      Ascent next = from;
      next.factors = q;
      next.spectrum.widen(q + kSpareSolutions);
      next.spectrum.move_to(from.spectrum.uniquenesses());
      climb_roughly(next);
      if (p_ <= kAlwaysInDoubt) {
        // The neighbour's uniquenesses may hold a factor on one feature that should let go.
        Ascent fresh = start_at(Vector::Constant(p_, 0.5), correlation_, q, best.min_uniqueness,
                                random_.split());
        climb_roughly(fresh);
        if (fresh.log_likelihood() > next.log_likelihood()) next = std::move(fresh);
      }
      if (score(next) > score(best)) best = next;
      last = std::move(next);
    }
  }

 private:
  double price(Index k) const { return factor_price(p_, k, n_); }

  double score(const Ascent& ascent) const {
    return 2 * n_ * ascent.log_likelihood() -
           covariance_parameters(p_, ascent.factors) * std::log(n_);
  }

  bool take_paying_factors(Ascent& ascent) const {
    const Vector& values = ascent.spectrum.values();
    const Index before = ascent.factors;
    Index& q = ascent.factors;
    while (q < std::min(most_, values.size()) && factor_gain(values[q]) > price(q + 1)) ++q;
    return q > before;
  }

  void climb_roughly(Ascent& ascent) const {
    ascent.summary = {};
    ascent.climb({std::min(1e-3 * price(1), 0.1), 50});
  }

  // Whether refitting could reverse what its eigenvalue says of the k-th factor.
  bool in_doubt(const Ascent& ascent, Index k) const {
    if (p_ <= kAlwaysInDoubt) return true;
    // The uniquenesses can stand in for a factor as far as it rests on few features.
    const auto squares = ascent.spectrum.vectors().col(k - 1).array().square() *
                         ascent.spectrum.uniquenesses().array();
    const double spread = (1 - squares.square().sum()) * std::pow(1 - 1.0 * k / p_, 2);
    const double ratio = factor_gain(ascent.spectrum.values()[k - 1]) / price(k);
    return k > ascent.factors ? 1.5 * ratio > spread
                              : ratio * spread < 1.5 || squares.maxCoeff() > 0.5;
  }

  Correlation& correlation_;
  Random& random_;
  Index p_;
  double n_;
  Index most_;
};

}  // namespace

Index most_factors(Index p, double n) {
  const double identified = (2 * p + 1 - std::sqrt(8.0 * p + 1)) / 2;
  return static_cast<Index>(std::max(1.0, std::min(identified, (n - 1) / 2)));
}

void select_factors(Ascent& ascent, Correlation& correlation, Random& random) {
  const Selector selector(correlation, random);
  selector.grow(ascent);
  const Index grown = ascent.factors;
  selector.walk(ascent, +1);
  if (ascent.factors == grown) selector.walk(ascent, -1);
  ascent.summary = {};
}

bool beats_independence(double log_likelihood, Index p, Index q, double n) {
  const double independent = -0.5 * p * (kLogTwoPi + 1);
  return 2 * n * (log_likelihood - independent) > (covariance_parameters(p, q) - p) * std::log(n);
}

}  // namespace loadstone::factor
