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

// A row that equals the sums of other rows, in several columns.
struct TotalRow {
  Index row = 0;
  Index count = 0;  // of such rows that were found, of which `row` is the first
  // The rows that are summed. It is all the others if `first` is 0 and `count` is 1.
  Index first = 0, end = 0;
  double log_odds = -kInfinity;  // decimal, and roughly, against a match by chance
};

struct Extremes {
  static constexpr int kKept = 8;  // six may be isolated, and two show the spacing of the rest

  // The highest distinct values, in descending order. The low end holds the values negated.
  struct End {
    End() { values.fill(-kInfinity); }
    void add(double value, Index count, Index row);
    bool is_full() const { return values.back() > -kInfinity; }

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
  TotalRow subtotal;  // the likeliest row to be the sum of those just above it, within one part
};

// Of the rows of positive weight, each counted once. A table of mostly zeros gives no columns: its
// values are counts or flags, whose rare large ones are no mistakes.
// A result that is to be added to `earlier` need not hold what that outranks, which is quicker.
Extremes find_extremes(const Table& table, const Extremes& earlier = {});

// The same for those columns in which a sample of the rows leaves room for an isolated value.
// `variance` is that of all the rows. With no such column, this costs a small part of a pass.
Extremes screen_extremes(const Table& table, const Vector& variance);

// The same of the sample alone, and of its first columns, so that the cost does not grow.
Extremes sample_extremes(const Table& table);

// One of a few values that a gap parts from the rest of their column.
struct Isolated {
  Index column;
  double value;
  Index count, row;
  double share;  // of the column's observed cells that hold any isolated value
  double rest_low, rest_high, rest_deviation;
  // At least one of these two holds.
  bool is_far;        // the gap is as wide as the rest, and the values make most of the variance
  bool is_off_scale;  // the rest is a short run of whole numbers
  bool makes_most_variance;  // by itself
};

std::vector<Isolated> find_isolated(const Extremes& extremes);

// Rows whose cells are the highest or lowest of their columns, and add up to the others.
std::vector<TotalRow> find_totals(const Extremes& extremes, Index rows);

}  // namespace loadstone
