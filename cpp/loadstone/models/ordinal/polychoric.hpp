// Correlations of normal variables that are seen only through thresholds.
//
// Each correlation has the highest likelihood given the thresholds, over the rows that show both
// variables. The bivariate normal distribution function comes from its derivative in the angle
// asin(rho), by Gauss-Legendre quadrature.

#pragma once

#include <cstdint>

#include "loadstone/base/types.hpp"

namespace loadstone::ordinal {

struct Item {
  const std::uint8_t* codes;  // one for each row; a code past the last category is a hole
  Vector thresholds;          // one fewer than the categories
};

// Between each two items. A pair that no row shows gets NaN.
Matrix polychoric(const std::vector<Item>& items, Index rows);

// Between each item and each standardised column, whose holes are NaN.
Matrix polyserial(const std::vector<Item>& items, const ConstMatrixRef& columns);

}  // namespace loadstone::ordinal
