// One step of a trust-region method with bounds: it roughly minimises
//
//     g' z + z' H z / 2    over    lower <= z <= upper,  |z| <= radius,
//
// by conjugate gradients, which follow negative curvature to the edge of the region. A variable
// that would cross its bound is held there, and the others are solved for again.

#pragma once

#include <functional>

#include "loadstone/base/types.hpp"

namespace loadstone {

struct Quadratic {
  const Vector& gradient;
  std::function<Vector(const Vector&)> hessian_times;
  Vector lower;  // <= 0
  Vector upper;  // >= 0
};

struct TrustStep {
  Vector step;
  double decrease;  // that the quadratic predicts
};

TrustStep trust_region_step(const Quadratic& quadratic, double radius);

}  // namespace loadstone
