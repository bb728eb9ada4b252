// Columns that are linear functions of other columns. They make the likelihood unbounded.

#pragma once

#include "loadstone/data/correlation.hpp"

namespace loadstone {

struct Dependence {
  std::vector<Indices> sets;  // each is a column and the earlier ones that determine it
  Vector unexplained;         // 1 - squared multiple correlation; empty if not known
};

// Finds every dependence, by a Cholesky factorisation. Gives nothing where that would cost more
// than a fit, or where there are too few rows for dependence to mean anything.
std::optional<Dependence> analyse_dependence(Correlation& correlation);

// Finds the columns that are copies of each other, up to units and sign, as equal rows of R B.
std::vector<Indices> find_copies(const ConstMatrixRef& images);

}  // namespace loadstone
