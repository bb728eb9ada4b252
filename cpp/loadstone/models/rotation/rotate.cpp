#include "loadstone/models/rotation/rotate.hpp"

#include <Eigen/LU>

#include "loadstone/base/progress.hpp"
#include "loadstone/base/random.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/solver/lbfgs.hpp"
#include "loadstone/solver/starts.hpp"

namespace loadstone::rotation {
namespace {

// Bounds on the gradient, relative to its first size. Only the best start goes the whole way.
constexpr double kRoughGradient = 1e-4;
constexpr double kFinalGradient = 1e-8;
constexpr int kMostSteps = 5000;

Matrix orthonormal(const Matrix& axes) {
  return product(axes, Cholesky(inner_products(axes, axes)).whitener());
}

// Its value is minus the criterion.
struct Position {
  Matrix axes;
  double value;
  Matrix gradient;  // projected
  double full_gradient;
};

class GradientProjection final : Lbfgs<Position> {
 public:
  GradientProjection(const Matrix& loadings, const Criterion& criterion, bool oblique)
      : Lbfgs(10), loadings_(loadings), criterion_(criterion), oblique_(oblique) {}

  Rotated run(const Matrix& start, double tolerance, int steps) {
    Position point = evaluate(start);
    size_ = point.full_gradient + std::abs(point.value);
    // A criterion that reaches zero takes its gradient with it.
    enough_ = tolerance * std::max(size_, 1e-3 * loadings_.squaredNorm());
    plain_length_ = 1 / std::max(size_, 1e-300);
    const Stop stop = climb(point, steps);
    return {std::move(point.axes), -point.value, stop == Stop::converged};
  }

 private:
  std::optional<Line> propose(const Position& point) override {
    if (point.gradient.norm() <= enough_) return std::nullopt;
    Line line = memory_.empty() ? Line{plain_length_ * point.gradient, 1e-15}
                                : Line{memory_.inverse_times(point.gradient), 5e-3};
    line.step *= std::min(1.0, 0.5 / line.step.norm());  // the axes have unit length
    line.cut = 2;  // a try is cheap here, so the longest step that gains is worth finding
    return line;
  }

  std::optional<Position> move(const Position& from, const Matrix& step) override {
    return evaluate(from.axes + step);
  }

  double allowance(const Position& from, const Position&) const override {
    return 1e-13 * (std::abs(from.value) + 1e-3 * size_);
  }

  void accept(const Position& from, Position& to, const Matrix&, double) override {
    Matrix taken = to.axes - from.axes;
    plain_length_ = 4 * taken.norm() / to.gradient.norm();
    // Where the criterion bends the wrong way, what was learnt makes the steps too short.
    if (!memory_.learn(std::move(taken), from.gradient - to.gradient)) memory_.clear();
  }

  Position evaluate(const Matrix& near) {
    Position point;
    point.axes = oblique_ ? Matrix(near.colwise().normalized()) : orthonormal(near);
    const Matrix& axes = point.axes;
    const Matrix rotation = oblique_ ? Matrix(axes.inverse().transpose()) : axes;
    pattern_.resize(loadings_.rows(), loadings_.cols());
    recombine(pattern_, loadings_, rotation);
    point.value = -criterion_(pattern_, slopes_);
    if (oblique_) {
      const Matrix full = product(rotation, inner_products(slopes_, pattern_));
      point.gradient = full - axes * axes.cwiseProduct(full).colwise().sum().asDiagonal();
      point.full_gradient = full.norm();
    } else {
      const Matrix turn = weighted_inner_products(pattern_, Vector::Ones(pattern_.rows()), slopes_);
      point.gradient = product(axes, (turn.transpose() - turn) / 2);
      point.full_gradient = turn.norm();
    }
    return point;
  }

  const Matrix& loadings_;
  const Criterion& criterion_;
  bool oblique_;
  Matrix pattern_, slopes_;
  double size_ = 0;          // of the criterion and its gradient at the start
  double enough_ = 0;        // the length of a gradient that counts as zero
  double plain_length_ = 0;  // the multiple of the gradient to try when nothing has been learnt
};

}  // namespace

Rotated rotate(const Matrix& loadings, const Criterion& criterion, const Options& options) {
  const Stage stage = Stage::unless_in_one("rotating");
  const auto descend = [&](const Matrix& axes, double tolerance, int steps) {
    return GradientProjection(loadings, criterion, options.oblique).run(axes, tolerance, steps);
  };
  const auto prepare = [&](Index start) {
    return [&, start] {
      Matrix axes = options.first_axes;
      if (start > 0) {
        Random random(options.seed + start);
        for (double& entry : axes.reshaped()) entry = random.normal();
        axes = orthonormal(axes);
      }
      return descend(axes, kRoughGradient, kMostSteps / 10);
    };
  };
  Rotated best{options.first_axes};
  const auto judge = [&](Index start, Rotated result) {
    if (start == 0 || result.value < best.value - 1e-6 * std::abs(best.value)) {
      best = std::move(result);
    }
    return true;
  };
  if (const Index q = loadings.cols(); options.starts > 1 && q > 1) {
    const double work = 50 * (4.0 * loadings.size() * (q + 5) + 3e4);  // of about 50 steps
    run_starts({{0, options.starts}, options.starts, work}, prepare, judge);
  }
  return options.rough ? descend(best.axes, kRoughGradient, kMostSteps / 25)
                       : descend(best.axes, kFinalGradient, kMostSteps);
}

}  // namespace loadstone::rotation
