// Products of matrices with very many rows and few columns, in parallel strips of rows.

#pragma once

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {

// At most about 256 rows, and such that each thread gets as many strips as the others.
inline Index strip_height(Index rows, double work) {
  const Index threads = thread_count(rows, work);
  const Index strips = threads * std::max<Index>(1, divide_up(rows, 264 * threads));
  return std::max<Index>(24, kTileHeight<> * divide_up(rows, kTileHeight<> * strips));
}

// Calls body(rows) for every strip. `work_per_row` is in floating-point operations.
template <class Body>
void for_each_strip(Index rows, double work_per_row, Body&& body) {
  const Index height = strip_height(rows, work_per_row * rows);
  parallel_for(divide_up(rows, height), work_per_row * rows,
               [&](Index strip, int) { body(piece(strip, height, rows)); });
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
