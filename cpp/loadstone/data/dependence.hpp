// Columns that are linear functions of other columns. They make the likelihood unbounded.

#pragma once

#include "loadstone/data/correlation.hpp"

namespace loadstone {

struct Dependence {
  std::vector<Indices> sets;  // each is a column and the earlier ones that determine it
  Vector unexplained;         // 1 - squared multiple correlation; empty if not known
};

// With more columns it would cost more than a fit, and with fewer rows it would mean nothing.
inline bool can_analyse_dependence(Index columns, double rows) {
  return columns <= 1024 && rows > columns;
}

// Finds every dependence in a stored matrix, by a Cholesky factorisation. If floats have left the
// matrix too rough to tell, it refines that first.
std::optional<Dependence> analyse_dependence(Correlation& correlation);

// Finds the columns that are copies of each other, up to units and sign, as equal rows of R B.
std::vector<Indices> find_copies(const ConstMatrixRef& images);

// The same sets, by the table's own column numbers.
std::vector<Indices> in_columns_of(const Correlation& correlation, std::vector<Indices> sets);

// Both searches, for a model that has no use for the operator itself. They run on a few complete
// rows of `at_hand`, and what they find there is checked on all the complete rows of the source.
// The sets hold the table's own column numbers.
std::vector<Indices> dependent_columns(const Table& at_hand, const Source& source);

}  // namespace loadstone
