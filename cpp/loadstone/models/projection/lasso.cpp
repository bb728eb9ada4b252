#include "loadstone/models/projection/lasso.hpp"

#include <utility>

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/models/factor/blend.hpp"

namespace loadstone::projection {
namespace {

constexpr double kRounding = 1e-11;  // of the squared error, as a share of the total variance
constexpr double kPathRatio = 1.3;
constexpr int kPatience = 3;
constexpr Index kPanel = 16;
// With this many loadings BIC is smooth in the penalty, so the path can be coarser.
constexpr Index kManyLoadings = 100'000;

struct Penalty {
  double of(const Matrix& loadings) const {
    return lasso * loadings.cwiseAbs().sum() + 0.5 * ridge * loadings.squaredNorm();
  }

  double lasso = 0, ridge = 0;
  bool keeps_zeros = false;
};

// Divides each factor by its scale, and descends. It returns the sums for those factors.
Sums descend(Matrix& loadings, Sums sums, const Vector& scales, const Vector& noise,
             Penalty penalty) {
  const Index q = loadings.cols();
  loadings *= scales.asDiagonal();
  sums.cross *= scales.cwiseInverse().asDiagonal();
  sums.second.array() /= (scales * scales.transpose()).array();
  for_each_strip(loadings.rows(), 6.0 * q * (q + 5), [&](Range rows) {
    auto strip = loadings.middleRows(rows.first, rows.size);
    const auto psi = noise.segment(rows.first, rows.size).array();
    // The other loadings enter by a matrix product, and changes within a panel one by one.
    const Index panels = divide_up(q, kPanel);
    Eigen::ArrayXd pull(rows.size), fall(rows.size);
    for (Index step = 0; step < 2 * panels; ++step) {
      const auto [first, width] = piece(step % panels, kPanel, q);
      Matrix slopes = sums.cross.block(rows.first, first, rows.size, width) -
                      product(strip, sums.second.middleCols(first, width));
      for (Index i = 0, k = first; i < width; ++i, ++k) {
        pull = slopes.col(i) + sums.second(k, k) * strip.col(k);
        pull -= pull.max(-penalty.lasso * psi).min(penalty.lasso * psi);
        if (penalty.keeps_zeros) pull = (strip.col(k).array() == 0).select(0.0, pull);
        pull /= sums.second(k, k) + penalty.ridge * psi;
        fall = strip.col(k).array() - pull;
        strip.col(k) = pull;
        const Index later = width - 1 - i;
        add_product(slopes.rightCols(later), fall.matrix(), sums.second.block(k, k + 1, 1, later));
      }
    }
  });
  return sums;
}

struct SparseFactorEm {
  using State = Parameters;
  using Statistics = Sums;

  Sums accumulate(const Parameters& model) {
    Sums sums = data.expect(model);
    sums.evaluation.objective -= penalty.of(model.loadings);
    return sums;
  }

  Parameters update(Parameters model, const Sums& sums) const {
    // Parameter expansion: the scale c of a factor solves b c^4 + a c^3 + c^2 = E[f^2].
    const Eigen::ArrayXd a = penalty.lasso * model.loadings.cwiseAbs().colwise().sum();
    const Eigen::ArrayXd b = penalty.ridge * model.loadings.colwise().squaredNorm();
    Eigen::ArrayXd c = sums.second.diagonal().cwiseSqrt();
    for (int step = 0; step < 30; ++step) {
      c -= (((b * c + a) * c + 1) * c * c - sums.second.diagonal().array()) /
           (((4 * b * c + 3 * a) * c + 2) * c);
    }
    const Sums scaled = descend(model.loadings, sums, c, model.noise_variance, penalty);
    model.noise_variance = scaled.residuals(model.loadings).cwiseMax(min_uniqueness);
    model.mean = sums.mean;
    return model;
  }

  ScaledData& data;
  double min_uniqueness;
  Penalty penalty = {};
};

struct Components : Parameters {
  Matrix weights, images;  // B, and the covariance times B
};

Components blended(const Components& a, const Components& b, const Components& c, const Blend& by) {
  return {factor::blended(static_cast<const Parameters&>(a), static_cast<const Parameters&>(b),
                          static_cast<const Parameters&>(c), by),
          weighted_sum(a.weights, b.weights, c.weights, by),
          weighted_sum(a.images, b.images, c.images, by)};
}

struct SparseComponentEm {
  using State = Components;
  struct Statistics : Sums {
    Matrix weights;
  };

  // The scores' step, one factor at a time.
  Statistics accumulate(const Components& model) {
    const Matrix& loadings = model.loadings;
    Matrix images(loadings.rows(), loadings.cols());
    covariance.apply_next(loadings, images);
    Statistics found{{{}, {}, model.images, {}, covariance.diagonal()}, model.weights};
    const Vector ones = Vector::Ones(loadings.rows());
    Matrix overlaps = symmetric_inner_products(loadings, ones, loadings);
    const Vector squares = overlaps.diagonal();
    overlaps.diagonal().setZero();
    // The other factors enter by matrix products, and changes within a panel one by one.
    for (Index index = 0; index < divide_up(loadings.cols(), kPanel); ++index) {
      const auto [first, width] = piece(index, kPanel, loadings.cols());
      Matrix weights(loadings.rows(), width), image = weights;
      recombine(weights, found.weights, overlaps.middleCols(first, width));
      recombine(image, found.cross, overlaps.middleCols(first, width));
      weights = loadings.middleCols(first, width) - weights;
      image = images.middleCols(first, width) - image;
      for (Index i = 0, k = first; i < width; ++i, ++k) {
        const double variance = weights.col(i).dot(image.col(i));
        if (!(variance > 1e-14 * squares[k])) continue;
        const double scale = 1 / std::max(std::sqrt(variance), squares[k]);
        const Index later = width - 1 - i;
        for (auto [target, pulls] : {std::pair(&found.weights, &weights), {&found.cross, &image}}) {
          const Vector fall = target->col(k) - scale * pulls->col(i);
          add_product(pulls->rightCols(later), fall, overlaps.block(k, k + 1, 1, later));
          target->col(k) = scale * pulls->col(i);
        }
      }
    }
    found.second = symmetric_inner_products(found.weights, ones, found.cross);
    const double value = -0.5 * found.residuals(loadings).sum() - penalty.of(loadings);
    found.evaluation = {value, value, kRounding * found.squares.sum()};
    return found;
  }

  Components update(Components model, const Statistics& found) const {
    const Vector scales = found.second.diagonal().cwiseMax(1e-200).cwiseSqrt();
    model.images = descend(model.loadings, found, scales, model.noise_variance, penalty).cross;
    model.weights = found.weights * scales.cwiseInverse().asDiagonal();
    return model;
  }

  Correlation& covariance;
  Penalty penalty = {};
};

// BIC is `price` times the number of loadings, less `worth` times the objective.
struct Criterion {
  double first_alpha, price, worth;
  bool relaxes;  // whether the chosen loadings are returned with no penalty
};

template <class Em>
class PenaltyPath {
 public:
  using State = typename Em::State;

  PenaltyPath(Em em, const LassoOptions& options, Criterion bic, const Monitor<LassoFit>& monitor)
      : em_(em), options_(options), bic_(bic), monitor_(monitor) {}

  LassoFit run(State state) {
    alpha_ = options_.alpha.value_or(bic_.first_alpha / options_.l1_ratio);
    if (!options_.alpha && !choose_alpha(state)) return result(state, last_);
    const Stage stage = Stage::unless_in_one("fitting");
    solve(state, bic_.relaxes && !options_.alpha ? kRelaxed : penalty(), options_.rule);
    return result(state, last_);
  }

 private:
  static constexpr Penalty kRelaxed{0, 0, true};

  Penalty penalty() const { return {alpha_ * options_.l1_ratio, alpha_ * (1 - options_.l1_ratio)}; }

  // This and the next return false if the monitor has asked to stop.
  bool solve(State& state, Penalty penalty, const StoppingRule& rule) {
    em_.penalty = penalty;
    last_ = run_squarem(em_, state, rule, [&](const Convergence& so_far) {
      return monitor_ && monitor_([&] { return result(state, so_far); });
    });
    return last_.stop != Stop::requested;
  }

  // Leaves alpha and the state at the lowest BIC.
  bool choose_alpha(State& state) {
    const Stage stage = Stage::unless_in_one("choosing the penalty");
    // BIC is found to a tenth of a loading's price, or to that of one in 5,000 of them.
    const double coarseness = state.loadings.size() > kManyLoadings ? 2 : 1;
    const double doubt = std::max(0.1, 2e-4 * std::pow(coarseness, 3) * state.loadings.size()) *
                         bic_.price / bic_.worth;
    const StoppingRule rough{std::max(options_.rule.tolerance, doubt), 100, 3};
    State best = state;
    double best_alpha = alpha_;
    for (double misses = 0; misses < kPatience; alpha_ *= std::pow(kPathRatio, coarseness)) {
      const Matrix before = state.loadings.cwiseSign().cwiseAbs();
      if (!solve(state, penalty(), rough)) return false;
      const Matrix support = state.loadings.cwiseSign().cwiseAbs();
      if (!path_.empty() && support == before) {
        path_.push_back({alpha_, path_.back()[1], path_.back()[2]});
        misses += 0.5;
        continue;
      }
      State relaxed = state;
      if (!solve(relaxed, kRelaxed, rough)) {
        state = std::move(relaxed);
        return false;
      }
      const double bic = bic_.price * support.sum() - bic_.worth * last_.log_likelihood();
      path_.emplace_back(alpha_, support.sum(), bic);
      misses = bic < lowest_ ? 0 : misses + coarseness * coarseness;
      if (misses > 0) continue;
      lowest_ = bic;
      best = bic_.relaxes ? relaxed : state;
      best_alpha = alpha_;
    }
    state = std::move(best);
    alpha_ = best_alpha;
    return true;
  }

  LassoFit result(const Parameters& model, const Convergence& summary) const {
    LassoFit fit{{model, summary}, alpha_, Matrix(length(path_), 3)};
    for (Index i = 0; i < length(path_); ++i) {
      fit.path.row(i) = path_[i] - Eigen::Vector3d(0, 0, lowest_);
    }
    return fit;
  }

  Em em_;
  const LassoOptions& options_;
  Criterion bic_;
  const Monitor<LassoFit>& monitor_;
  double alpha_ = 0;
  Convergence last_;
  std::vector<Eigen::Vector3d> path_;
  double lowest_ = kInfinity;  // of BIC
};

}  // namespace

LassoFit fit_sparse_factors(ScaledData& data, const LassoOptions& options, Random random,
                            const Monitor<LassoFit>& monitor) {
  const double n = data.weight();
  const Index q = options.factors ? *options.factors : data.count_factors(random);
  Parameters start = factor_start(data, q, random.split());
  start.loadings = product(start.loadings, varimax_axes(start.loadings, random));
  start.noise_variance = start.noise_variance.cwiseMax(options.min_uniqueness);
  return PenaltyPath(SparseFactorEm{data, options.min_uniqueness}, options,
                     {1 / std::sqrt(n), std::log(n), 2 * n, true}, monitor)
      .run(std::move(start));
}

LassoFit fit_sparse_components(ScaledData& data, const LassoOptions& options, Random random,
                               const Monitor<LassoFit>& monitor) {
  const Index p = data.size();
  const double n = data.weight();
  Correlation& covariance = data.correlation();
  const Index count = options.factors ? *options.factors : data.count_factors(random);
  Axes axes = principal_axes(covariance, count, {1e-3, 20}, random.split());
  // An axis is judged beside the variance of its own columns, so that small units do not hide it.
  const Vector column_variances = axes.vectors.cwiseAbs2().transpose() * covariance.diagonal();
  Index q = 1;
  while (q < column_variances.size() &&
         axes.values[q] > std::max(1e-11 * column_variances[q], 2e-14 * p))
    ++q;
  axes.values.conservativeResize(q);
  axes.vectors.conservativeResize(p, q);
  const double left = std::max({p - axes.values.sum(), 1e-6 * q * axes.values[q - 1], 1e-14 * p});
  const double noise = left * n / std::max((n - q) * (p - q), n);
  const Vector lengths = axes.values.cwiseSqrt();
  const Matrix loadings = axes.vectors * lengths.asDiagonal(),
               turn = varimax_axes(loadings, random);

  Components start{{Vector::Zero(p), product(loadings, turn), Vector::Ones(p)},
                   product(axes.vectors * lengths.cwiseInverse().asDiagonal(), turn),
                   Matrix(p, q)};
  covariance.apply(start.weights, start.images);
  LassoOptions scaled = options;
  scaled.rule.tolerance *=
      0.5 * left + options.alpha.value_or(0) * options.l1_ratio * start.loadings.cwiseAbs().sum();
  // Under a penalty that suits faint axes, strong ones creep on for ever by gains within rounding.
  if (!options.alpha && left < 1e-6 * p && scaled.rule.tolerance > 0) {
    scaled.rule.tolerance = std::max(scaled.rule.tolerance, kRounding * p);
  }
  // The error is that of n p cells.
  return PenaltyPath(SparseComponentEm{covariance}, scaled,
                     {1.5 * std::sqrt(noise / n), std::log(n * p), 2 * n / noise, false}, monitor)
      .run(std::move(start));
}

}  // namespace loadstone::projection
