#include "loadstone/models/factor/quasi_newton.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::factor {
namespace {

// Keeps the step finite for a factor that explains next to nothing.
constexpr double kWeakestFactor = 0.01;

// A point or a direction is one matrix: the mean, the uniquenesses, the loadings.
Matrix as_matrix(const Parameters& model) {
  Matrix point(model.features(), model.factors() + 2);
  point << model.mean, model.noise_variance, model.loadings;
  return point;
}

class CompleteDataInverse {
 public:
  CompleteDataInverse(const Parameters& model, const Vector& shares)
      : root_(model.noise_variance.cwiseSqrt()),
        lift_(shares.cwiseSqrt().cwiseInverse()),
        scaled_(model.noise_precision().cwiseSqrt().asDiagonal() * model.loadings) {
    const Matrix identity = Matrix::Identity(model.factors(), model.factors());
    inverse_ = Cholesky(inner_products(scaled_, scaled_) + kWeakestFactor * identity)
                   .solve_right(identity);
    dual_ = product(scaled_, inverse_);
    const Eigen::ArrayXd slack =
        (1 - dual_.cwiseProduct(scaled_).rowwise().sum().array()).max(model.noise_variance.array());
    mobility_ = (root_.array() > 0).select(2 / slack.square(), 0.0);
  }

  // Uniquenesses whose entry in `free` is zero stay where they are.
  Matrix times(const Matrix& gradient, const Vector& free) const {
    const Index q = scaled_.cols();
    const Vector unit = root_.cwiseProduct(lift_), noise_unit = unit.cwiseProduct(root_);
    const Vector by_mean = unit.cwiseProduct(gradient.col(0));
    const Matrix by_loadings = unit.asDiagonal() * gradient.rightCols(q);
    const Matrix halved = less_half_projection(by_loadings);
    const Vector by_noise =
        noise_unit.cwiseProduct(gradient.col(1)) - halved.cwiseProduct(dual_).rowwise().sum();

    const Vector relative = mobility_.cwiseProduct(free).cwiseProduct(by_noise);
    const Matrix spread = halved + 0.5 * product(scaled_, inner_products(scaled_, by_loadings));
    Matrix step(gradient.rows(), q + 2);
    step.col(0) = unit.cwiseProduct(by_mean + product(scaled_, inner_products(scaled_, by_mean)));
    step.col(1) = noise_unit.cwiseProduct(relative);
    step.rightCols(q) = unit.asDiagonal() * (spread + product(spread, inverse_) -
                                             less_half_projection(relative.asDiagonal() * dual_));
    return step;
  }

 private:
  Matrix less_half_projection(const Matrix& x) const {
    return x - 0.5 * product(dual_, inner_products(scaled_, x));
  }

  Vector root_, lift_;
  Matrix scaled_;   // W
  Matrix inverse_;  // T^-1
  Matrix dual_;     // W T^-1
  Vector mobility_;
};

struct Estimate {
  Parameters model;
  RowEm::Statistics statistics;
  double value = statistics.evaluation.objective;
  Matrix gradient = {};
};

class BoundedClimb final : public Lbfgs<Estimate> {
 public:
  BoundedClimb(const RowEm& em, const Parameters& start, double tolerance)
      : em_(em),
        shrinkage_(em.shrinkage(start.factors())),
        tolerance_(tolerance),
        free_(Vector::Ones(start.features())) {}

  Matrix gradient_at(const Estimate& point) const {
    Parameters total = gradient(point.model, point.statistics.sums);
    shrinkage_.add_gradient(point.model, total);
    Matrix slope = as_matrix(total) / point.statistics.sums.weight;
    // Near the bound this derivative is a small difference divided by psi squared. What may be
    // its rounding must not count as a way up.
    const Eigen::ArrayXd rounding = 8 * kEpsilon * point.model.noise_precision().array().square();
    slope.col(1) = at_bound(point).select(slope.col(1).array() - rounding, slope.col(1).array());
    return slope;
  }

 private:
  using Flags = Eigen::Array<bool, Eigen::Dynamic, 1>;

  Flags at_bound(const Estimate& point) const {
    return point.model.noise_variance.array() <= em_.min_uniqueness;
  }

  Flags crosses_bound(const Estimate& point, const Matrix& direction) const {
    return at_bound(point) && direction.col(1).array() < 0;
  }

  std::optional<Line> propose(const Estimate& point) override {
    const CompleteDataInverse inverse(
        point.model, em_.shares + shrinkage_.ridges(point.model.noise_variance) / em_.weight);
    const auto first_guess = [&](const Matrix& x) { return inverse.times(x, free_); };
    const Vector was_free = free_;
    free_.setOnes();
    Matrix direction = first_guess(point.gradient);
    for (Flags held; (held = crosses_bound(point, direction)).any();) {
      free_ = held.select(0.0, free_);
      direction = first_guess(point.gradient);
    }
    const double plain_slope = dot(point.gradient, direction);
    if (free_ != was_free) memory_.clear();
    if (!memory_.empty()) {
      Matrix learnt = memory_.inverse_times(point.gradient, first_guess);
      if (crosses_bound(point, learnt).any()) {
        memory_.clear();
      } else {
        direction = std::move(learnt);
      }
    }
    // The learnt curvature is slow to see a flat direction, hence the margin.
    promise_ = 0.5 * std::max(plain_slope, dot(point.gradient, direction));
    if (promise_ < 0.02 * tolerance_) return std::nullopt;
    return within_bounds(point, std::move(direction));
  }

  Line within_bounds(const Estimate& point, Matrix step) const {
    const Eigen::ArrayXd room = point.model.noise_variance.array() - em_.min_uniqueness;
    const Eigen::ArrayXd fall = -step.col(1);
    // No standardised parameter should move by more than a half at once.
    step *= std::min(
        {1.0, (fall > 0).select(room / fall, 1.0).minCoeff(), 0.5 / step.cwiseAbs().maxCoeff()});
    // The gain of a step shorter than this is lost in rounding.
    const double visible = 0.01 * point.statistics.evaluation.rounding / dot(point.gradient, step);
    return {std::move(step), std::max(1e-5, visible)};
  }

  std::optional<Estimate> move(const Estimate& from, const Matrix& step) override {
    const double bound = em_.min_uniqueness;
    const Matrix moved = as_matrix(from.model) + step;
    const auto psi = from.model.noise_variance.array();
    const auto noise = moved.col(1).array();
    Parameters model{moved.col(0), moved.rightCols(from.model.factors()),
                     (psi > 0 && noise < bound * (1 + 1e-6)).select(bound, noise)};
    RowEm::Statistics statistics = em_.accumulate(model);
    return Estimate{std::move(model), std::move(statistics)};
  }

  // A step that brings a uniqueness to its bound is of use even if it is too short to gain.
  double allowance(const Estimate& from, const Estimate& to) const override {
    return (at_bound(to) && !at_bound(from)).any() ? from.statistics.evaluation.rounding : 0;
  }

  void accept(const Estimate& from, Estimate& to, const Matrix&, double) override {
    to.gradient = gradient_at(to);
    memory_.learn(as_matrix(to.model) - as_matrix(from.model), from.gradient - to.gradient);
  }

  std::optional<Stop> recover(Estimate& point) override {
    const double hidden = std::max(tolerance_, 4 * point.statistics.evaluation.rounding);
    if (memory_.empty() && promise_ < hidden) return Stop::converged;
    return Lbfgs::recover(point);
  }

  const RowEm& em_;
  const Shrinkage shrinkage_;
  double tolerance_;
  Vector free_;         // zero for a uniqueness that is held at the bound
  double promise_ = 0;  // the gain that the last step proposed should bring
};

}  // namespace

void climb_quasi_newton(const RowEm& em, Parameters& model, RowEm::Statistics& statistics,
                        const StoppingRule& rule, Convergence& summary,
                        const Monitor<Parameters>& monitor) {
  std::vector<double>& history = summary.log_likelihoods;
  summary.stop = Stop::iteration_limit;
  if (length(history) >= rule.max_iterations) return;
  BoundedClimb problem(em, model, rule.tolerance);
  Estimate point{std::move(model), std::move(statistics)};
  point.gradient = problem.gradient_at(point);
  summary.stop = problem.climb(point, rule.max_iterations - length(history), [&] {
    history.push_back(point.statistics.evaluation.log_likelihood);
    return monitor && monitor([&] { return point.model; });
  });
  model = std::move(point.model);
  statistics = std::move(point.statistics);
}

}  // namespace loadstone::factor
