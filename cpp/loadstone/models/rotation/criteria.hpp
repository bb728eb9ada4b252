// What a rotation minimises. A criterion is one function: it returns its value at the loadings, and
// writes its gradient. S stands for the squared loadings.

#pragma once

#include <functional>

#include "loadstone/base/types.hpp"

namespace loadstone::rotation {

using Criterion = std::function<double(const Matrix& loadings, Matrix& gradient)>;

// A quarter of (1 - kappa) * products of S within rows + kappa * products within columns.
// Quartimax, varimax, equamax, parsimax and quartimin are members.
Criterion crawford_ferguson(double kappa);

// A quarter of the products of S's columns, after gamma times their means is taken from one.
Criterion oblimin(double gamma);

// The sum over rows of the geometric mean of S + delta.
Criterion geomin(double delta);

// The sum of the `count` smallest entries of S.
Criterion simplimax(Index count);

// The products of S within rows, leaving out the first factor.
Criterion bifactor();

// The squared distance from a target, whose NaN entries are free.
Criterion target(Matrix wanted);

}  // namespace loadstone::rotation
