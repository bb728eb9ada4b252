#include "loadstone/data/extremes.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sequences.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone {
namespace {

constexpr int kKept = Extremes::kKept;
constexpr Index kRowsAtOnce = 256, kColumnsAtOnce = 32;
constexpr double kLeastDensity = 0.1;
// The variance of this many Gaussian cells is below 0.55 of the true one once in 100,000 columns.
constexpr Index kSampledRows = 128;
constexpr double kLeastSampledVariance = 0.55;
// Totals are often written with fewer digits than their cells have.
constexpr double kRoundingOfSums = 1e-3;

using Cells = Eigen::Ref<const Vector>;

template <class Test>
Index count_if(const Cells& cells, Test&& test) {
  Index count = 0;
  for (Index i = 0; i < cells.size(); ++i) count += test(cells[i]);
  return count;
}

// Most tiles hold no new value for this end, which vector comparisons can tell.
void add_to_end(Extremes::End& end, double sign, const Cells& cells, Index first_row) {
  const double least = end.values.back();
  Index unmatched = count_if(cells, [&](double cell) { return sign * cell >= least; });
  std::array<Index, kKept> matches{};
  for (int k = 0; k < kKept && unmatched > 0 && end.values[k] > -kInfinity; ++k) {
    const double value = sign * end.values[k];
    unmatched -= matches[k] = count_if(cells, [&](double cell) { return cell == value; });
  }
  for (int k = 0; k < kKept && unmatched == 0; ++k) end.counts[k] += matches[k];
  for (Index i = 0; i < cells.size() && unmatched > 0; ++i) {
    if (sign * cells[i] >= end.values.back()) end.add(sign * cells[i], 1, first_row + i);
  }
}

void add_moments_of(Extremes::Column& column, const Cells& cells) {
  const double count = count_if(cells, [](double cell) { return cell == cell; });
  if (count == 0) return;
  const double centre = *std::find_if(cells.begin(), cells.end(), [](double x) { return x == x; });
  simd::Packet sums = simd::broadcast(0), squares = sums;
  Index i = 0;
  for (; i + simd::kWidth <= cells.size(); i += simd::kWidth) {
    const simd::Packet gaps =
        simd::zero_if_nan(simd::subtract(simd::load(cells.data() + i), simd::broadcast(centre)));
    sums = simd::add(sums, gaps);
    squares = simd::multiply_add(gaps, gaps, squares);
  }
  double sum = simd::sum(sums), square = simd::sum(squares);
  for (; i < cells.size(); ++i) {
    const double gap = std::isnan(cells[i]) ? 0 : cells[i] - centre;
    sum += gap;
    square += gap * gap;
  }
  column.add_moments(count, centre + sum / count, square - sum * sum / count);
}

// Reads a tile of rows column by column. Rows of next to no weight read as blank.
class ColumnReader {
 public:
  explicit ColumnReader(const Table& table)
      : table_(table),
        as_given_(Standardiser::centring(Vector::Zero(table.columns))),
        least_weight_(1e-6 * total_weight(table) / table.rows) {}

  // Calls body(column, cells).
  template <class Body>
  void read(Range rows, Tile& tile, Body&& body) const {
    for (Index index = 0; index < divide_up(table_.columns, kColumnsAtOnce); ++index) {
      const Range columns = piece(index, kColumnsAtOnce, table_.columns);
      auto lanes = tile.shaped(rows.size, columns.size);
      read_lanes(table_, rows, columns, as_given_, lanes);
      for (Index i = 0; table_.weights && i < rows.size; ++i) {
        if (table_.weight(rows.first + i) <= least_weight_) lanes.row(i).setConstant(std::nan(""));
      }
      for (Index j = 0; j < columns.size; ++j) body(columns.first + j, lanes.col(j));
    }
  }

 private:
  const Table& table_;
  Standardiser as_given_;
  double least_weight_;
};

// A gap as wide as the rest of the column takes in the middle of its range. With stray values on
// both sides, the middle fifth holds all the rest.
bool looks_split(const Cells& cells) {
  const double low = cells.minCoeff<Eigen::PropagateNumbers>();
  const double high = cells.maxCoeff<Eigen::PropagateNumbers>(), range = high - low;
  const Index inner = count_if(cells, [&](double x) { return (x > low) & (x < high); });
  const auto within = [&](double from, double to) {
    return count_if(cells,
                    [&](double x) { return (x > low + from * range) & (x < low + to * range); });
  };
  return inner > 0 && (within(0.5, 0.8) == 0 || within(0.2, 0.5) == 0 || within(0.4, 0.6) == inner);
}

// What is left of a column without its `lows` lowest and `highs` highest values.
struct Rest {
  Rest(const Extremes::Column& column, int lows, int highs)
      : low(-column.low.values[lows]), high(column.high.values[highs]), count(column.count) {
    double sum = 0;
    squares = column.squares;
    const auto remove = [&](double value, Index times) {
      count -= times;
      sum += times * (value - column.mean);
      squares -= times * (value - column.mean) * (value - column.mean);
    };
    for (int k = 0; k < lows; ++k) remove(-column.low.values[k], column.low.counts[k]);
    for (int k = 0; k < highs; ++k) remove(column.high.values[k], column.high.counts[k]);
    squares = std::max(squares - sum * sum / count, 0.0);
  }

  double low, high, count, squares;
};

// The gap behind the first `size` values. It is none if the next values are spaced alike, as the
// answers of a short scale are.
double gap_behind(const Extremes::End& end, int size) {
  if (size == 0) return kInfinity;
  const double gap = end.values[size - 1] - end.values[size];
  return gap > 2.5 * (end.values[size] - end.values[size + 1]) ? gap : 0;
}

void add_strays(const Extremes::Column& column, Index j, std::vector<Stray>& strays) {
  int lows = 0, highs = 0;
  double widest = 1 - 1e-9;
  for (int l = 0; l + 1 < kKept; ++l) {
    for (int h = l == 0; h + 1 < kKept; ++h) {
      const double range = column.high.values[h] + column.low.values[l];
      const double gap = std::min(gap_behind(column.low, l), gap_behind(column.high, h));
      if (!(range > 0 && gap > widest * range)) continue;
      if (!(Rest(column, l, h).squares < column.squares / 2)) continue;
      widest = gap / range;
      lows = l;
      highs = h;
    }
  }
  const Rest rest(column, lows, highs);
  const auto add = [&](const Extremes::End& end, double sign, int k) {
    const double value = sign * end.values[k], count = end.counts[k], gap = value - column.mean;
    strays.push_back({j, value, end.counts[k], end.rows[k], 1 - rest.count / column.count, rest.low,
                      rest.high, std::sqrt(rest.squares / rest.count),
                      count * gap * gap > column.squares / 2});
  };
  for (int k = 0; k < lows; ++k) add(column.low, -1, k);
  for (int k = 0; k < highs; ++k) add(column.high, 1, k);
}

}  // namespace

void Extremes::End::add(double value, Index count, Index row) {
  int place = 0;
  while (place < kKept && values[place] > value) ++place;
  if (place == kKept || count == 0) return;
  if (values[place] == value) {
    counts[place] += count;
    return;
  }
  for (int k = kKept - 1; k > place; --k) {
    values[k] = values[k - 1];
    counts[k] = counts[k - 1];
    rows[k] = rows[k - 1];
  }
  values[place] = value;
  counts[place] = count;
  rows[place] = row;
}

void Extremes::Column::add_moments(double more, double their_mean, double their_squares) {
  if (more == 0) return;
  const double gap = their_mean - mean, share = more / (count + more);
  squares += their_squares + count * share * gap * gap;
  mean += share * gap;
  count += more;
}

void Extremes::add(const Extremes& other, Index first_row) {
  if (columns.empty()) columns.resize(other.columns.size());
  for (Index j = 0; j < length(other.columns); ++j) {
    const Column& more = other.columns[j];
    Column& column = columns.at(j);
    column.add_moments(more.count, more.mean, more.squares);
    for (int k = 0; k < kKept; ++k) {
      column.low.add(more.low.values[k], more.low.counts[k], first_row + more.low.rows[k]);
      column.high.add(more.high.values[k], more.high.counts[k], first_row + more.high.rows[k]);
    }
  }
}

void Extremes::fields(Archive& archive) {
  std::size_t size = columns.size();
  archive(size);
  columns.resize(size);
  for (Column& column : columns) {
    archive(column.count, column.mean, column.squares);
    for (End* end : {&column.low, &column.high}) {
      for (int k = 0; k < kKept; ++k) archive(end->values[k], end->counts[k], end->rows[k]);
    }
  }
}

Extremes find_extremes(const Table& table, const Extremes& earlier) {
  if (table.density < kLeastDensity) return {};
  struct Sums : Extremes {
    Tile tile;
  };
  const ColumnReader reader(table);
  const auto zero = [&] {
    Sums sums{{std::vector<Extremes::Column>(table.columns)}, {}};
    for (Index j = 0; j < length(earlier.columns); ++j) {
      sums.columns.at(j).low.values = earlier.columns[j].low.values;
      sums.columns.at(j).high.values = earlier.columns[j].high.values;
    }
    return sums;
  };
  return reduce(table, {kRowsAtOnce, 20, 39.0 * table.columns}, zero, [&](Range rows, Sums& sums) {
    reader.read(rows, sums.tile, [&](Index j, const Cells& cells) {
      Extremes::Column& column = sums.columns[j];
      add_moments_of(column, cells);
      add_to_end(column.low, -1, cells, rows.first);
      add_to_end(column.high, 1, cells, rows.first);
    });
  });
}

bool may_have_strays(const Table& table, const Vector& variance) {
  require_columns(table.columns, variance.size());
  if (table.density < kLeastDensity) return false;
  const Index rows = counted_rows(table);
  if (rows <= 2 * kSampledRows) return true;
  Random random(0);
  Indices ranks = sample_ranks(rows, kSampledRows, 1, random);
  ranks.front() = 0;  // where headers and totals stand
  ranks.back() = rows - 1;
  const Table sample = select_ranks(without_sequences(table), std::move(ranks));
  Index suspects = 0;
  Tile tile;
  ColumnReader(sample).read({0, sample.rows}, tile, [&](Index j, const Cells& cells) {
    Extremes::Column column;
    add_moments_of(column, cells);
    suspects += column.squares < kLeastSampledVariance * column.count * variance[j] ||
                column.count == 0 || looks_split(cells);
  });
  return suspects > 1;
}

std::vector<Stray> find_strays(const Extremes& extremes) {
  std::vector<Stray> strays;
  for (Index j = 0; j < length(extremes.columns); ++j) add_strays(extremes.columns[j], j, strays);
  return strays;
}

Indices rows_of_sums(const Extremes& extremes) {
  Indices rows;
  for (const Extremes::Column& column : extremes.columns) {
    const double sign = column.mean < 0 ? -1 : 1;
    const Extremes::End& end = column.mean < 0 ? column.low : column.high;
    const double top = end.values[0], excess = sign * column.mean * column.count - 2 * top;
    const double gap = std::min(std::abs(excess), std::abs(excess - top / (column.count - 2)));
    if (column.count > 4 && end.counts[0] == 1 && gap < kRoundingOfSums * top) {
      rows.push_back(end.rows[0]);
    }
  }
  return rows;
}

}  // namespace loadstone
