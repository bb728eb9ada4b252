#include "loadstone/models/factor/selection.hpp"

#include "loadstone/kernels/tall.hpp"
#include "loadstone/models/factor/outlying_rows.hpp"
#include "loadstone/models/factor/starts.hpp"

namespace loadstone::factor {
namespace {

// Enough spare solutions that a factor which would pay cannot hide from a few products.
constexpr Index kSpareSolutions = 6;
constexpr Index kFirstWidth = 16;
// Up to this size fits are cheap, and refitting changes much, so neighbours are always fitted.
constexpr Index kAlwaysInDoubt = 64;

// Past this many factors, real tables have no last one: each refit makes room for one or two more.
// The count ends once a refit multiplies it by less than this.
constexpr Index kManyFactors = 64;
constexpr double kLeastGrowth = 1.03;

constexpr Index kProbes = 16;
constexpr double kCoarseTies = 0.1;  // the share of ties among ten equally common values
// Many factors of like strength are looked for up to this size, down to this share of the first.
constexpr Index kMostForLeap = 512;
constexpr double kLikeStrength = 0.05;

// The sum of (gamma - 1)^2 over all but the ascent's factors. In a large problem, random probes
// estimate it, and it is lowered by twice their standard error.
double residual_squares(const Ascent& ascent, Correlation& correlation, Random& random) {
  const Spectrum& spectrum = ascent.spectrum;
  const Index p = correlation.size(), q = ascent.factors;
  if (spectrum.is_whole() && spectrum.values().size() == p) {
    return (spectrum.values().tail(p - q).array() - 1).square().sum();
  }
  const Vector roots = spectrum.uniquenesses().cwiseSqrt();
  const Matrix units = roots.asDiagonal() * spectrum.vectors().leftCols(q);
  const auto outside = [&](const Matrix& vectors) -> Matrix {
    return vectors - product(units, inner_products(units, vectors));
  };
  const Matrix probes =
      outside(Matrix::NullaryExpr(p, kProbes, [&] { return 2.0 * random.below(2) - 1; }));
  Matrix images(p, kProbes);
  correlation.apply(roots.cwiseInverse().asDiagonal() * probes, images);
  const double error = std::sqrt(2 / (kProbes * std::min<double>(p, correlation.weight())));
  return outside(roots.cwiseInverse().asDiagonal() * images - probes).squaredNorm() / kProbes /
         (1 + 2 * error);
}

// Of those squares after q factors. It is 1 until they pass normal noise by two standard errors.
double dispersion_of(double squares, Index p, Index q, double n) {
  const double pairs = std::max(1.0 * (p - q) * (p - q) - p - q, 2.0);
  return std::max(1.0, squares * (n - 1 - q) / pairs - 4 / std::sqrt(pairs));
}

class Selector {
 public:
  Selector(Correlation& correlation, Random& random, Index most)
      : correlation_(correlation),
        random_(random),
        p_(correlation.size()),
        n_(correlation.weight()),
        most_(std::min(most, most_factors(p_, n_))) {}

  // If `boldly`, the dispersion is ignored. Returns false if it has ended in a long, slow creep.
  bool grow(Ascent& ascent, bool boldly = false) const {
    for (Index rounds = 0;;) {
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
      if (take_paying_factors(ascent, boldly) && !ascent.spectrum.is_whole()) continue;
      climb_roughly(ascent);
      const Index fitted = ascent.factors;
      if (!take_paying_factors(ascent, boldly)) return true;
      if (fitted >= kManyFactors && ++rounds > 2 && ascent.factors < kLeastGrowth * fitted)
        return false;
    }
  }

  // Many factors of like strength look like dispersion until all are taken, so they are tried
  // together. In a small problem the walk finds them.
  void leap(Ascent& ascent) const {
    const Vector& values = ascent.spectrum.values();
    const Index q = ascent.factors;
    if (p_ <= kAlwaysInDoubt || p_ > kMostForLeap || q >= std::min(most_, values.size()) ||
        values[q] - 1 < kLikeStrength * (values[0] - 1) ||
        factor_gain(values[q]) < prices(ascent).of_eigenvalue(q + 1)) {
      return;
    }
    Ascent bold = ascent;
    grow(bold, true);
    if (pays(ascent, bold)) ascent = std::move(bold);
  }

  // Fits neighbours in one direction for as long as one may be better.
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
      const bool better = direction > 0 ? pays(best, next) : !pays(next, best);
      // Factors that are still left out count as dispersion, so the walk goes on through them.
      const bool hopeful = direction > 0 && p_ <= kAlwaysInDoubt &&
                           gain(from, next) > prices(next).of_factors(from.factors, q);
      misses = better || hopeful ? 0 : misses + 1;
      if (better) best = next;
      last = std::move(next);
    }
  }

  bool has_any(const Ascent& ascent) const {
    return ascent.factors > 1 ||
           pays(2 * ascent.log_likelihood() + p_ * (kLogTwoPi + 1), 0, ascent);
  }

 private:
  Prices prices(const Ascent& ascent) const {
    return {p_, n_, 1, least_gain(ascent.spectrum.values()[0])};
  }

  static double gain(const Ascent& fewer, const Ascent& more) {
    return 2 * (more.log_likelihood() - fewer.log_likelihood());
  }

  bool pays(const Ascent& fewer, const Ascent& more) const {
    return pays(gain(fewer, more), fewer.factors, more);
  }

  // The dispersion can cost a product, so it is measured only where it decides.
  bool pays(double gain, Index fewer, const Ascent& more) const {
    Prices asked = prices(more);
    if (p_ <= kAlwaysInDoubt && more.factors > 1) {
      // A factor near the noise is likelier to be real if the one before it is weak too. The
      // numbers are those that did best in benchmarks/factor_counts.py.
      const Index k = more.factors - 1;
      const bool after_weak =
          factor_gain(more.spectrum.values()[k - 1]) < 3 * asked.of_eigenvalue(k);
      asked.margin = after_weak ? -1.5 : 0.7;
    }
    const auto passes = [&](double dispersion) {
      return gain > asked.at(dispersion).of_factors(fewer, more.factors);
    };
    return passes(kInfinity) || (passes(1) && passes(dispersion(more, correlation_, random_)));
  }

  bool take_paying_factors(Ascent& ascent, bool boldly) const {
    const Vector& values = ascent.spectrum.values();
    const Index before = ascent.factors;
    const auto passes = [&](Index k, double dispersion) {
      return k < std::min(most_, values.size()) &&
             factor_gain(values[k]) > prices(ascent).at(dispersion).of_eigenvalue(k + 1);
    };
    Index& q = ascent.factors;
    while (passes(q, boldly ? 1 : kInfinity)) ++q;
    // Before a climb, the uniquenesses are too rough to judge the rest by.
    if (q > before || ascent.summary.log_likelihoods.empty() || !passes(q, 1)) return q > before;
    double squares = residual_squares(ascent, correlation_, random_);
    for (Index k = before; passes(k, 1); ++k) {
      squares -= std::pow(values[k] - 1, 2);
      if (passes(k, dispersion_of(squares, p_, k + 1, n_))) q = k + 1;
    }
    return q > before;
  }

  void climb_roughly(Ascent& ascent) const {
    ascent.summary = {};
    const StoppingRule rule{std::min(1e-3 * factor_price(p_, 1, n_), 0.1), 50};
    if (ascent.factors < kManyFactors || !suits_scout(correlation_, ascent.factors) ||
        !ascent.spectrum.is_whole()) {
      return ascent.climb(rule);
    }
    // A whole eigenproblem of this size takes as long as dozens of a scout's steps.
    const Ascent scouted =
        scouted_start(ascent.model(), correlation_, ascent.factors, ascent.min_uniqueness,
                      {rule.tolerance, 16}, random_.split());
    ascent.spectrum = scouted.spectrum;
    ascent.spectrum.widen(p_);
    if (!scouted.spectrum.is_whole()) ascent.spectrum.move_to(scouted.spectrum.uniquenesses());
    ascent.summary.log_likelihoods.push_back(ascent.log_likelihood());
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
    const double ratio = factor_gain(ascent.spectrum.values()[k - 1]) /
                         prices(ascent).at(kInfinity).of_eigenvalue(k);
    // At small uniquenesses the eigenvalue overstates what the factor adds.
    return ratio * spread < 1.5 || squares.maxCoeff() > 0.1 ? -1 : 0;
  }

  Correlation& correlation_;
  Random& random_;
  Index p_;
  double n_;
  Index most_;
};

Ascent first_ascent(Correlation& correlation, double min_uniqueness, Random& random) {
  return start_at(equal_uniquenesses(correlation.size(), 1), correlation, 1, min_uniqueness,
                  random.split());
}

Choice select_by_matrix(Matrix correlations, double n, double min_uniqueness, Index most,
                        Random& random) {
  const Index p = correlations.rows();
  correlations.diagonal().setOnes();
  Correlation correlation({n, Vector::Zero(p), Vector::Ones(p), std::move(correlations)}, {});
  Ascent ascent = first_ascent(correlation, min_uniqueness, random);
  return select_factors(ascent, correlation, random, most);
}

Matrix standardised(const Matrix& rows, const Moments& moments, const Indices& columns) {
  return standardiser_of(moments).scale(columns).asDiagonal() *
         (rows.colwise() - moments.mean)(columns, Eigen::all);
}

// A large problem counts which of its factors still pay. A small one starts again, since outliers
// may have crowded real factors out, and again after that, since they may have hidden each other.
Choice without_outliers(Choice choice, const Ascent& ascent, const Indices& columns,
                        const RowDetails& details, Random& random) {
  constexpr int kRounds = 3;
  const Index p = length(columns);
  const Matrix& rows = details.far_rows;
  const double n = details.moments.weight;
  Vector weights = details.far_weights;
  const Matrix scaled = standardised(rows, details.moments, columns);
  if (p > kAlwaysInDoubt || !details.moments.has_covariance()) {
    const auto values = values_without_outliers(ascent, scaled, weights, n);
    if (!values) return choice;
    // These values are not refitted, so they get a margin.
    const Prices prices{p, n, 1, least_gain((*values)[0]), 1.15};
    Index q = 0;
    while (q < ascent.factors && factor_gain((*values)[q]) > prices.of_eigenvalue(q + 1)) ++q;
    return {std::max<Index>(q, 1), choice.any && q > 0, false, prices.least_gain};
  }
  Moments moments = details.moments;
  std::optional<Vector> lost = weights_to_lose(ascent, scaled, weights, n);
  for (int round = 0; round < kRounds && lost; ++round) {
    moments = without(std::move(moments), rows, *lost);
    weights -= *lost;
    // Rounding is all that is left of a column whose outliers were vast enough.
    if ((moments.variance(columns).array() < 1e-13 * details.moments.variance(columns).array())
            .any()) {
      break;
    }
    Correlation correlation(moments, {});
    if (correlation.columns() != columns) break;
    Ascent next = first_ascent(correlation, ascent.min_uniqueness, random);
    choice = select_factors(next, correlation, random);
    lost = weights_to_lose(next, standardised(rows, moments, columns), weights, moments.weight);
  }
  return choice;
}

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

Choice select_factors(Ascent& ascent, Correlation& correlation, Random& random, Index most) {
  const Selector selector(correlation, random, most);
  if (selector.grow(ascent)) {
    selector.leap(ascent);
    selector.walk(ascent, +1);
    selector.walk(ascent, -1);
  }
  ascent.summary = {};
  return {ascent.factors, selector.has_any(ascent), false, least_gain(ascent.spectrum.values()[0])};
}

Choice select_factors(Ascent& ascent, Correlation& correlation, const RowDetails& details,
                      Random& random) {
  const Indices& columns = correlation.columns();
  const Choice plain = select_factors(ascent, correlation, random);
  if (length(columns) < 3) return plain;
  Choice choice = without_outliers(plain, ascent, columns, details, random);
  // Difficulty factors are far weaker than the first. The correction can lose others of rare flags.
  const auto strengths = ascent.spectrum.values().head(plain.factors).array() - 1;
  const Index strong = (strengths > 0.6 * strengths[0]).count();
  if (choice.factors > std::max<Index>(strong, 1) && !details.tallies.empty()) {
    if (many_are_coarse(details.tallies, columns)) {
      choice =
          select_by_matrix(linear_part(correlation.matrix(), details.tallies, columns),
                           correlation.weight(), ascent.min_uniqueness, choice.factors, random);
      choice.factors = std::max(choice.factors, strong);
      choice.any = choice.any || choice.factors > 1;
    }
  } else if (details.tallies.empty() && tied_share(details.far_rows) > kCoarseTies) {
    // Too many columns to correct. BIC's price keeps most difficulty factors out.
    while (choice.factors > 1 &&
           factor_gain(ascent.spectrum.values()[choice.factors - 1]) <
               factor_price(correlation.size(), choice.factors, correlation.weight())) {
      --choice.factors;
    }
  }
  choice.reduced = choice.factors < plain.factors || choice.any < plain.any;
  return choice;
}

// Shrinking each column's correlations keeps the factors, and makes the noise that of n rows.
Choice select_factors(Correlation& correlation, const Vector& reliabilities, double min_uniqueness,
                      Random& random) {
  const Vector roots = reliabilities(correlation.columns()).cwiseSqrt();
  return select_by_matrix(roots.asDiagonal() * correlation.matrix() * roots.asDiagonal(),
                          correlation.weight(), min_uniqueness, correlation.size(), random);
}

double dispersion(const Ascent& ascent, Correlation& correlation, Random& random) {
  return dispersion_of(residual_squares(ascent, correlation, random), correlation.size(),
                       ascent.factors, correlation.weight());
}

bool beats_independence(double log_likelihood, double cells, Index p, Index q, double n) {
  const double independent = -0.5 * cells * (kLogTwoPi + 1);
  return 2 * (log_likelihood - independent) > Prices{p, n, cells / p}.of_factors(0, q);
}

}  // namespace loadstone::factor
