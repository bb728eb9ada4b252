#include "loadstone/solver/trust_region.hpp"

#include <cmath>
#include <utility>

#include "loadstone/base/parallel.hpp"

namespace loadstone {
namespace {

constexpr int kBoundRounds = 4;
constexpr int kConjugateSteps = 100;

// Minimises over the variables whose entry in `free` is 1, from zero.
Vector conjugate_gradients(const Quadratic& quadratic, const Vector& gradient, const Vector& free,
                           double radius) {
  Vector step = Vector::Zero(gradient.size());
  Vector residual = -gradient.cwiseProduct(free), direction = residual;
  double squared = residual.squaredNorm();
  // Solving more exactly as the gradient falls keeps Newton's quadratic convergence.
  const double enough = std::max(squared * std::min(1e-3, squared), 1e-30);
  for (int iteration = 0; iteration < kConjugateSteps && squared > enough; ++iteration) {
    check_interrupt();
    const Vector bent = quadratic.hessian_times(direction).cwiseProduct(free);
    const double curvature = direction.dot(bent);
    const double length = direction.squaredNorm(), along = step.dot(direction);
    const double room = std::max(radius * radius - step.squaredNorm(), 0.0);
    const double to_edge = (std::sqrt(along * along + length * room) - along) / length;
    if (squared >= curvature * to_edge) return step + to_edge * direction;
    step += squared / curvature * direction;
    residual -= squared / curvature * bent;
    const double previous = std::exchange(squared, residual.squaredNorm());
    direction = residual + squared / previous * direction;
  }
  return step;
}

}  // namespace

TrustStep trust_region_step(const Quadratic& quadratic, double radius) {
  const Vector &gradient = quadratic.gradient, &lower = quadratic.lower, &upper = quadratic.upper;
  const Index size = gradient.size();
  Vector free(size), held = Vector::Zero(size), held_gradient = gradient;
  for (Index j = 0; j < size; ++j) {
    free[j] = (gradient[j] > 0 ? lower[j] : upper[j]) != 0;
  }
  TrustStep best{Vector::Zero(size), 0};
  for (int round = 0; round < kBoundRounds; ++round) {
    const Vector wanted = held + conjugate_gradients(quadratic, held_gradient, free, radius);
    const Vector step = wanted.cwiseMax(lower).cwiseMin(upper);
    const double decrease = -step.dot(gradient + 0.5 * quadratic.hessian_times(step));
    if (decrease > best.decrease) best = {step, decrease};
    if (step == wanted) break;
    for (Index j = 0; j < size; ++j) {
      if (step[j] == wanted[j]) continue;
      free[j] = 0;
      held[j] = step[j];
    }
    held_gradient = gradient + quadratic.hessian_times(held);
  }
  return best;
}

}  // namespace loadstone
