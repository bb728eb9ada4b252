// The values at both ends of each column, and those among them that stand apart from the rest.
//
// A row of totals, or a code such as -99, is far from the other cells of its column and makes most
// of its variance. The few highest and lowest distinct values, their counts, and the column's sum
// of squares are enough to see that, and they can be merged across parts of a table.

#pragma once

#include <array>

#include "loadstone/base/archive.hpp"
#include "loadstone/data/table.hpp"

namespace loadstone {

struct Extremes {
  static constexpr int kKept = 6;  // four may be stray, and two show the spacing of the rest

  // The highest distinct values, in descending order. The low end holds the values negated.
  struct End {
    End() { values.fill(-kInfinity); }
    void add(double value, Index count, Index row);

    std::array<double, kKept> values;
    std::array<Index, kKept> counts{}, rows{};  // the first row that holds each
  };

  struct Column {
    void add_moments(double more, double their_mean, double their_squares);

    double count = 0, mean = 0, squares = 0;  // of the observed cells, about their mean
    End low, high;
  };

  // Adds rows whose numbers start at `first_row`.
  void add(const Extremes& other, Index first_row);
  void operator+=(const Extremes& other) { add(other, 0); }
  void fields(Archive& archive);

  std::vector<Column> columns;
};

// Of the rows of positive weight, each counted once. A table of mostly zeros gives no columns: its
// values are counts or flags, whose rare large ones are no mistakes.
// A result that is to be added to `earlier` need not hold what that outranks, which is quicker.
Extremes find_extremes(const Table& table, const Extremes& earlier = {});

// False if a sample of the rows shows that at most one column can have a stray value. `variance` is
// that of all the rows. This costs a small part of a pass.
bool may_have_strays(const Table& table, const Vector& variance);

// One of a few values that lie beyond a gap as wide as the rest of their column, and that together
// make most of its variance.
struct Stray {
  Index column;
  double value;
  Index count, row;
  double share;  // of the column's observed cells that hold any stray value
  double rest_low, rest_high, rest_deviation;
  bool makes_most_variance;  // by itself
};

std::vector<Stray> find_strays(const Extremes& extremes);

// For each column whose one highest or lowest cell is the sum of the others, the row of that cell.
// The others may include a row of their means.
Indices rows_of_sums(const Extremes& extremes);

}  // namespace loadstone
