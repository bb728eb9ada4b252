// Products with the standardised rows Z that need no p x p matrix.

#pragma once

#include "loadstone/data/source.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {

// result = Z' weights. The table's own weights have no part in this, or in the next.
void combine_rows(const Table& table, const Standardiser& standardiser, Strided weights,
                  MatrixRef result);

// Z Z'
Matrix products_of_rows(const Table& table, const Standardiser& standardiser);

// result = Z' diag(w) Z b. Single precision is only for one table that can be read as floats.
void multiply_by_rows(const Source& source, const Standardiser& standardiser,
                      const ConstMatrixRef& b, MatrixRef result,
                      Precision precision = Precision::full);

}  // namespace loadstone
