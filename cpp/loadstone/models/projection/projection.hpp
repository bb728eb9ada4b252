// (X - centre) @ weights + offset, a block at a time. The offset may be empty.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"

namespace loadstone::projection {

// Returns whether every cell was finite. A row with one that is not gets results that are not.
bool project(const Table& table, const Vector& centre, const Matrix& weights, const Vector& offset,
             const Output& output);

}  // namespace loadstone::projection
