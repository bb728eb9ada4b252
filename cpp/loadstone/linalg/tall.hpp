// Products of matrices with very many rows and few columns, in parallel strips of rows.

#pragma once

#include "loadstone/data/parallel.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone {

constexpr Index kStripRows = 256;

// Calls body(rows) for every strip. `work_per_row` is in floating-point operations.
template <class Body>
void for_each_strip(Index rows, double work_per_row, Body&& body) {
  parallel_for(divide_up(rows, kStripRows), work_per_row * rows,
               [&](Index strip, int) { body(piece(strip, kStripRows, rows)); });
}

// a.T @ diag(weights) @ b
Matrix weighted_inner_products(const ConstMatrixRef& a, const Vector& weights,
                               const ConstMatrixRef& b);

// The same where that is known to be symmetric, for half the work.
Matrix symmetric_inner_products(const ConstMatrixRef& a, const Vector& weights,
                                const ConstMatrixRef& b);

// target = source @ coefficients, where the two may overlap.
void recombine(MatrixRef target, const ConstMatrixRef& source, const Matrix& coefficients);

// diag(a @ middle @ b.T)
Vector diagonal_of_product(const ConstMatrixRef& a, const Matrix& middle, const ConstMatrixRef& b);

}  // namespace loadstone
