#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone {

// The ranks of the first `count` rows of positive weight that differ from each other, or of as many
// as there are.
Indices distinct_rows(const Source& source, Index count);

}  // namespace loadstone
