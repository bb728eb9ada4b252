// One optimiser for every criterion: gradient projection, with the steps of L-BFGS.
//
// The columns of T are the new factors' axes, of unit length, so Phi = T' T and the pattern is
// A T'^-1. An orthogonal rotation keeps T' T = I. Each step follows the part of the gradient that
// keeps the constraint, and then returns to it.

#pragma once

#include <cstdint>

#include "loadstone/models/rotation/criteria.hpp"

namespace loadstone::rotation {

struct Options {
  bool oblique = false;
  Matrix first_axes;  // the first start; the others are random
  Index starts = 1;
  std::uint64_t seed = 0;
  bool rough = false;  // enough for the start of another solver
};

struct Rotated {
  Matrix axes;  // T
  double value = kInfinity;
  bool converged = false;
};

Rotated rotate(const Matrix& loadings, const Criterion& criterion, const Options& options);

}  // namespace loadstone::rotation
