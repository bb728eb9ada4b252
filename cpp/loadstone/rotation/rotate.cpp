#include "loadstone/rotation/rotate.hpp"

#include <Eigen/LU>

#include "loadstone/data/parallel.hpp"
#include "loadstone/data/random.hpp"
#include "loadstone/linalg/decompositions.hpp"
#include "loadstone/linalg/products.hpp"
#include "loadstone/solver/curvature.hpp"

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
    double length = 1 / std::max(size, 1e-300), reference = now.value;
    // A criterion that reaches zero takes its gradient with it.
    const double enough = tolerance * std::max(size, 1e-3 * loadings_.squaredNorm());
    for (int step = 0; step < steps && now.gradient.norm() > enough; ++step) {
      check_interrupt();
      // These step lengths work best if the value may rise for a while, below its recent mean.
      length = std::min(length, 0.5 / now.gradient.norm());
      const double slope = now.gradient.squaredNorm(), rounding = 1e-13 * std::abs(reference);
      Point next = evaluate(now.axes - length * now.gradient);
      for (int halving = 0; !(next.value < reference + rounding - 1e-4 * length * slope);
           ++halving) {
        if (halving == 40) return {now.axes, now.value, false};
        next = evaluate(now.axes - (length /= 2) * now.gradient);
      }
      const Matrix move = next.axes - now.axes, change = next.gradient - now.gradient;
      const double bend = dot(move, change);
      length = !(bend > 0) ? 4 * length
               : step % 2  ? bend / change.squaredNorm()
                           : move.squaredNorm() / bend;
      reference = 0.8 * reference + 0.2 * next.value;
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
  return Descent(loadings, criterion, options.oblique).run(best, kFinalGradient, kMostSteps);
}

}  // namespace loadstone::rotation
