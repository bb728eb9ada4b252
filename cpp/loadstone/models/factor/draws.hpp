// Rows drawn from a factor model.
#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

// Fills these rows of the output, in the same way on any number of threads. Each deviation from the
// mean is multiplied by its entry in `scales`, if that is not empty.
void draw(const Parameters& parameters, RowIndices rows, const Vector& scales, std::uint64_t seed,
          const Output& output);

}  // namespace loadstone::factor
