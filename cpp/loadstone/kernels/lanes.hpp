// Many small problems at once, one in each lane of a vector.

#pragma once

#include "loadstone/base/types.hpp"

namespace loadstone {

constexpr Index kLanes = 24;
// A number, or several, for each of kLanes problems.
using Lane = Eigen::Array<double, kLanes, 1>;
using Lanes = Eigen::Matrix<double, kLanes, Eigen::Dynamic>;

// A symmetric or triangular matrix is Lanes that hold its lower triangle, row by row.
constexpr Index packed(Index row, Index column) { return row * (row + 1) / 2 + column; }
constexpr Index packed_size(Index size) { return packed(size, 0); }

// Replaces A by its Cholesky factor C, but with the reciprocals of the diagonal. A lane that is not
// positive definite gets a huge reciprocal.
void factorise(Lanes& matrix, Index size);

// log det A
Lane log_determinant(const Lanes& factor, Index size);

// x = C^-1 x
void solve_lower(const Lanes& factor, Lanes& x);

// x = C'^-1 x
void solve_upper(const Lanes& factor, Lanes& x);

// Replaces the factor by A^-1.
void invert(Lanes& factor, Index size);

}  // namespace loadstone
