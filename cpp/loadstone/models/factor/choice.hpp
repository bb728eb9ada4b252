// What the choice of the number of factors found.

#pragma once

#include "loadstone/base/types.hpp"

namespace loadstone::factor {

struct Choice {
  Index factors = 1;     // at least one
  bool any = true;       // whether the data support even that one
  bool reduced = false;  // whether outlying rows or coarse columns gave more
  // As in Prices. The dispersion is measured only for rows with holes.
  double least_gain = 0;
  double dispersion = 1;
};

}  // namespace loadstone::factor
