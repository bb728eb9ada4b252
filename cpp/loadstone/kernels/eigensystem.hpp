// The symmetric eigenproblem.
//
// Reflections Q make A tridiagonal, and the implicit QL method makes that diagonal by rotations
// G_1 ... G_m, so eigenvector k is Q G_1 ... G_m e_k. Eigen's solver multiplies these out from the
// left, on one thread, and cannot be interrupted. Here they are recorded and applied from the
// right, which needs only the wanted vectors, and takes each in a lane of its own.
// cpp/benchmarks/eigensystem.cpp times the two. For all the vectors they tie. For the leading ten,
// this one is about twice as fast at size 128, and four times at size 1,024.

#pragma once

#include "loadstone/base/types.hpp"

namespace loadstone {

struct Eigensystem {
  Vector values;  // descending
  Matrix vectors;
};

// All the values, and at most `count` leading vectors. Reads the lower triangle. Throws
// std::domain_error if that is not finite.
Eigensystem eigensystem(Matrix symmetric, Index count = std::numeric_limits<Index>::max());

}  // namespace loadstone
