#include "loadstone/models/rotation/rotate.hpp"

#include <Eigen/LU>

#include "loadstone/base/parallel.hpp"
#include "loadstone/base/random.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::rotation {
namespace {

// Bounds on the gradient, relative to its first size. Only the best start goes the whole way.
constexpr double kRoughGradient = 1e-4;
constexpr double kFinalGradient = 1e-8;
constexpr int kMostSteps = 5000;

Matrix orthonormal(const Matrix& axes) {
  return product(axes, Cholesky(inner_products(axes, axes)).whitener());
}

class Descent {
 public:
  Descent(const Matrix& loadings, const Criterion& criterion, bool oblique)
      : loadings_(loadings), criterion_(criterion), oblique_(oblique) {}

  Rotated run(const Matrix& start, double tolerance, int steps) {
    Point now = evaluate(start);
    const double size = now.full_gradient + std::abs(now.value);
    // A criterion that reaches zero takes its gradient with it.
    const double enough = tolerance * std::max(size, 1e-3 * loadings_.squaredNorm());
    Lbfgs curvature(10);
    double length = 1 / std::max(size, 1e-300);  // of a step along the gradient
    for (int step = 0; step < steps && now.gradient.norm() > enough; ++step) {
      check_interrupt();
      Matrix direction = curvature.empty() ? Matrix(length * now.gradient)
                                           : curvature.inverse_times(
                                                 now.gradient, [](const Matrix& x) { return x; });
      direction *= std::min(1.0, 0.5 / direction.norm());
      const double ceiling = now.value + 1e-13 * (std::abs(now.value) + 1e-3 * size);
      Point next = evaluate(now.axes - direction);
      for (int halving = 0; !(next.value < ceiling - 1e-4 * dot(direction, now.gradient));
           ++halving) {
        if (halving == 50) return {now.axes, now.value, false};
        if (halving == 8 && !curvature.empty()) {
          curvature.clear();  // it has misled
          direction = std::min(length, 1 / now.gradient.norm()) * now.gradient;
        }
        next = evaluate(now.axes - (direction /= 2));
      }
      const Matrix move = next.axes - now.axes, change = next.gradient - now.gradient;
      // Where the criterion bends the wrong way, what was learnt makes the steps too short.
      if (!(dot(move, change) > 0)) curvature.clear();
      curvature.learn(move, change);
      length = 4 * move.norm() / next.gradient.norm();
      now = std::move(next);
    }
    return {now.axes, now.value, now.gradient.norm() <= enough};
  }

 private:
  struct Point {
    Matrix axes;
    double value;
    Matrix gradient;  // projected
    double full_gradient;
  };

  Point evaluate(const Matrix& near) {
    Point point;
    point.axes = oblique_ ? Matrix(near.colwise().normalized()) : orthonormal(near);
    const Matrix& axes = point.axes;
    const Matrix rotation = oblique_ ? Matrix(axes.inverse().transpose()) : axes;
    pattern_.setZero(loadings_.rows(), loadings_.cols());
    add_product(pattern_, loadings_, rotation);
    point.value = criterion_(pattern_, slopes_);
    if (oblique_) {
      const Matrix full = -product(rotation, inner_products(slopes_, pattern_));
      point.gradient = full - axes * axes.cwiseProduct(full).colwise().sum().asDiagonal();
      point.full_gradient = full.norm();
    } else {
      const Matrix turn = inner_products(pattern_, slopes_);
      point.gradient = product(axes, (turn - turn.transpose()) / 2);
      point.full_gradient = turn.norm();
    }
    return point;
  }

  const Matrix& loadings_;
  const Criterion& criterion_;
  bool oblique_;
  Matrix pattern_, slopes_;
};

}  // namespace

Rotated rotate(const Matrix& loadings, const Criterion& criterion, const Options& options) {
  const Index q = loadings.cols();
  Matrix best = options.first_axes;
  if (options.starts > 1 && q > 1) {
    std::vector<Rotated> results(options.starts);
    const double work = 50.0 * options.starts * (4.0 * loadings.size() * (q + 5) + 3e4);
    parallel_for_uneven(options.starts, work, [&](Index start, int) {
      Matrix axes = options.first_axes;
      if (start > 0) {
        Random random(options.seed + start);
        for (double& entry : axes.reshaped()) entry = random.normal();
        axes = orthonormal(axes);
      }
      results[start] =
          Descent(loadings, criterion, options.oblique).run(axes, kRoughGradient, kMostSteps / 10);
    });
    const Rotated* lowest = &results[0];
    for (const Rotated& result : results) {
      if (result.value < lowest->value - 1e-6 * std::abs(lowest->value)) lowest = &result;
    }
    best = lowest->axes;
  }
  Descent descent(loadings, criterion, options.oblique);
  return options.rough ? descent.run(best, kRoughGradient, kMostSteps / 25)
                       : descent.run(best, kFinalGradient, kMostSteps);
}

}  // namespace loadstone::rotation
