#include "loadstone/factor/selection.hpp"

#include "loadstone/factor/restarts.hpp"
#include "loadstone/linalg/tall.hpp"

namespace loadstone::factor {
namespace {

// Enough spare solutions that a factor which BIC would take cannot hide from a few products.
constexpr Index kSpareSolutions = 6;
constexpr Index kFirstWidth = 16;
// Up to this size fits are cheap, and refitting changes much, so neighbours are always fitted.
constexpr Index kAlwaysInDoubt = 64;

class Selector {
 public:
  Selector(Correlation& correlation, Random& random, Index most)
      : correlation_(correlation),
        random_(random),
        p_(correlation.size()),
        n_(correlation.weight()),
        most_(std::min(most, most_factors(p_, n_))) {}

  void grow(Ascent& ascent) const {
    for (;;) {
      const Index followed = ascent.spectrum.values().size();
      const bool full = ascent.factors == followed;
      const Index wanted =
          full ? std::min(2 * followed, most_ + kSpareSolutions) : ascent.factors + kSpareSolutions;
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
    const int patience = direction > 0 ? 2 : 1;
    std::optional<Ascent> last;
    for (int misses = 0; misses < patience;) {
      const Ascent& from = last ? *last : best;
      const Index q = std::min(from.factors + stride(from, direction), most_);
      if (q < 1 || q == from.factors) break;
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
      misses = score(next) > score(best) ? 0 : misses + 1;
      if (misses == 0) best = next;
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

  // The change in the number of factors that refitting could favour; zero if there is none.
  Index stride(const Ascent& ascent, Index direction) const {
    if (p_ <= kAlwaysInDoubt) return direction;
    if (direction > 0) return promising_factors(ascent, n_);
    // The uniquenesses can stand in for a factor as far as it rests on few features.
    const Index k = ascent.factors;
    const auto squares = ascent.spectrum.vectors().col(k - 1).array().square() *
                         ascent.spectrum.uniquenesses().array();
    const double spread = (1 - squares.square().sum()) * std::pow(1 - 1.0 * k / p_, 2);
    const double ratio = factor_gain(ascent.spectrum.values()[k - 1]) / price(k);
    // At small uniquenesses the eigenvalue overstates what the factor adds.
    return ratio * spread < 1.5 || squares.maxCoeff() > 0.1 ? -1 : 0;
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

// A factor that rests on a few features has a small eigenvalue while their uniquenesses hold its
// variance. So each group of leading spare solutions is taken as a model of the residual
// correlations, with loadings that make up for the diagonal, and is worth -log det of that model.
// Groups matter because solutions with near eigenvalues are mixtures of each other.
Index promising_factors(const Ascent& ascent, double n) {
  constexpr double kDoubt = 0.5;  // noise is worth about a quarter of the price
  const Spectrum& spectrum = ascent.spectrum;
  const Index p = spectrum.uniquenesses().size(), q = ascent.factors;
  const Index spare = std::min(kSpareSolutions, spectrum.values().size() - q);
  const Matrix units =
      spectrum.uniquenesses().cwiseSqrt().asDiagonal() * spectrum.vectors().middleCols(q, spare);
  Vector leverage = Vector::Zero(p);
  Index best = 0;
  double price = 0, best_surplus = -kInfinity;
  for (Index count = 1; count <= spare && spectrum.values()[q + count - 1] > 1; ++count) {
    leverage += units.col(count - 1).cwiseAbs2();
    Matrix loadings = units.leftCols(count);
    Eigen::ArrayXd common = Eigen::ArrayXd::Zero(p);
    for (Index k = 0; k < count; ++k) {
      const double lost = std::min(units.col(k).cwiseAbs2().dot(leverage), 0.9);
      loadings.col(k) *= std::sqrt((spectrum.values()[q + k] - 1) / (1 - lost));
      common += loadings.col(k).array().square();
    }
    const Vector odds =
        common.max(1e-12).min(0.999) / ((1 - common).max(0.001) * common.max(1e-12));
    const Cholesky precision(Matrix::Identity(count, count) +
                             weighted_inner_products(loadings, odds, loadings));
    const double gain = -(1 - common).max(0.001).log().sum() - precision.log_determinant();
    price += factor_price(p, q + count, n);
    if (gain > kDoubt * price && gain - price > best_surplus) {
      best = count;
      best_surplus = gain - price;
    }
  }
  return best;
}

void select_factors(Ascent& ascent, Correlation& correlation, Random& random, Index most) {
  const Selector selector(correlation, random, most);
  selector.grow(ascent);
  selector.walk(ascent, +1);
  selector.walk(ascent, -1);
  ascent.summary = {};
}

bool beats_independence(double log_likelihood, double cells, Index p, Index q, double n) {
  const double independent = -0.5 * cells * (kLogTwoPi + 1);
  return 2 * n * (log_likelihood - independent) > (covariance_parameters(p, q) - p) * std::log(n);
}

}  // namespace loadstone::factor
