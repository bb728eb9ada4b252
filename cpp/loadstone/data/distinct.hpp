#pragma once

#include "loadstone/data/table.hpp"

namespace loadstone {

// The first `count` rows of positive weight that differ from each other, or as many as there are.
Indices distinct_rows(const Table& table, Index count);

}  // namespace loadstone
