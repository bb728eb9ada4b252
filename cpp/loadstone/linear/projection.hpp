// (X - centre) @ weights, a block at a time.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"

namespace loadstone::linear {

// Returns whether every cell was finite. A row with one that is not gets results that are not.
bool project(const Table& table, const Vector& centre, const Matrix& weights, const Output& output);

}  // namespace loadstone::linear
