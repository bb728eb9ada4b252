// Z' diag(w) Z B for the standardised rows Z, with no p x p matrix.

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone {

void multiply_by_rows(const Source& source, const Standardiser& standardiser,
                      const ConstMatrixRef& b, MatrixRef result);

}  // namespace loadstone
