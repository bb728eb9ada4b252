#include "loadstone/data/extremes.hpp"

#include <map>
#include <set>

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
constexpr Index kSampledRows = 128, kSampledColumns = 64;
constexpr double kLeastSampledVariance = 0.55;
// Totals are often written with fewer digits than their cells have.
constexpr double kRoundingOfSums = 1e-3;
constexpr Index kFewestSummed = 4;
// Rows of means and the like may part a total from its rows. pandas' describe() has this many.
constexpr Index kMostSummaries = 8;
constexpr double kLongestScale = 10;  // from 0 to 10

using Cells = Eigen::Ref<const Vector>;

template <class Test>
Index count_if(const Cells& cells, Test&& test) {
  Index count = 0;
  for (Index i = 0; i < cells.size(); ++i) count += test(cells[i]);
  return count;
}

bool is_whole(double value) { return value == std::floor(value); }

// `reaching` cells are at least the end's last value. Many of them are usually repeats of the
// values that it has, which vector comparisons can tell.
void add_to_end(Extremes::End& end, double sign, const Cells& cells, Index reaching,
                Index first_row) {
  if (reaching > kKept) {
    Index unmatched = reaching;
    std::array<Index, kKept> matches{};
    for (int k = kKept - 1; k >= 0 && unmatched > 0; --k) {  // the inner values are the common ones
      if (end.values[k] == -kInfinity) continue;
      const double value = sign * end.values[k];
      unmatched -= matches[k] = count_if(cells, [&](double cell) { return cell == value; });
    }
    for (int k = 0; k < kKept && unmatched == 0; ++k) end.counts[k] += matches[k];
    if (unmatched == 0) return;
  }
  const double least = end.values.back();
  for (Index i = 0; i < cells.size() && reaching > 0; ++i) {
    if (!(sign * cells[i] >= least)) continue;
    --reaching;
    if (sign * cells[i] >= end.values.back()) end.add(sign * cells[i], 1, first_row + i);
  }
}

// While a column has few values, one end holds them all, and the other can be copied from it.
void add_to_ends(Extremes::Column& column, const Cells& cells, Index first_row) {
  Extremes::End& high = column.high;
  const double floor = -column.low.values.back(), ceiling = high.values.back();
  Index lows = 0, highs = 0;
  for (Index i = 0; i < cells.size(); ++i) {
    lows += cells[i] <= floor;
    highs += cells[i] >= ceiling;
  }
  add_to_end(high, 1, cells, highs, first_row);
  if (high.is_full()) return add_to_end(column.low, -1, cells, lows, first_row);
  column.low = {};
  for (int k = 0, place = std::find(high.values.begin(), high.values.end(), -kInfinity) -
                          high.values.begin();
       place-- > 0; ++k) {
    column.low.values[place] = -high.values[k];
    column.low.counts[place] = high.counts[k];
    column.low.rows[place] = high.rows[k];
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
  void read(Range rows, Range wanted, Tile& tile, Body&& body) const {
    for (Index index = 0; index < divide_up(wanted.size, kColumnsAtOnce); ++index) {
      Range columns = piece(index, kColumnsAtOnce, wanted.size);
      columns.first += wanted.first;
      auto lanes = tile.shaped(rows.size, columns.size);
      read_lanes(table_, rows, columns, as_given_, lanes);
      for (Index i = 0; table_.weights && i < rows.size; ++i) {
        if (table_.weight(rows.first + i) <= least_weight_) lanes.row(i).setConstant(std::nan(""));
      }
      for (Index j = 0; j < columns.size; ++j) body(columns.first + j, lanes.col(j));
    }
  }

  // Blank cells read as zero.
  Vector column(Range rows, Index j) const {
    Vector result;
    Tile tile;
    read(rows, {j, 1}, tile,
         [&](Index, const Cells& cells) { result = cells.array().isNaN().select(0, cells); });
    return result;
  }

 private:
  const Table& table_;
  Standardiser as_given_;
  double least_weight_;
};

// A gap as wide as the rest of the column takes in the middle of its range. With isolated values on
// both sides, the middle fifth holds all the rest.
bool looks_split(const Cells& cells) {
  const double low = cells.minCoeff<Eigen::PropagateNumbers>();
  const double high = cells.maxCoeff<Eigen::PropagateNumbers>(), range = high - low;
  const Index inner = count_if(cells, [&](double x) { return (x > low) & (x < high); });
  const auto within = [&](double from, double to) {
    return count_if(cells,
                    [&](double x) { return (x > low + from * range) & (x < low + to * range); });
  };
  const auto times = [&](double value) {
    return count_if(cells, [&](double x) { return x == value; });
  };
  // The gap is narrower between a scale and -1, or between a scale of seven and 9.
  if (is_whole(low) && is_whole(high) && high > 1 && high <= kLongestScale) {
    if (low < 0 ? low != -high && times(0) == 0 : times(9) > 2 && times(8) == 0) return true;
  }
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

// Whether the values between the `lows` lowest and the `highs` highest are a short run of whole
// numbers, with a number missing on each side that has more values.
bool leaves_scale(const Extremes::Column& column, int lows, int highs) {
  const double steps = column.high.values[highs] + column.low.values[lows];
  const auto is_run = [&](const Extremes::End& end, int size) {
    for (int k = size + 1; k < kKept && k - size <= steps; ++k) {
      if (end.values[k] != end.values[k - 1] - 1) return false;
    }
    return is_whole(end.values[size]) &&
           (size == 0 || end.values[size - 1] >= end.values[size] + 2);
  };
  return steps >= 1 && steps <= kLongestScale && is_run(column.low, lows) &&
         is_run(column.high, highs);
}

// Codes beside a scale from 0 or 1 are negative, or 8 and more. A scale from -3 to 3 may lack 0.
bool leaves_codes(const Extremes::Column& column, int lows, int highs) {
  const double low = -column.low.values[lows];
  return (low == 0 || low == 1) && column.low.values[0] != column.high.values[0] &&
         (highs == 0 || column.high.values[highs - 1] >= 8);
}

void add_isolated(const Extremes::Column& column, Index j, std::vector<Isolated>& found) {
  int lows = 0, highs = 0;
  double widest = 0;  // the gap in widths of the rest, or 1/2 for any narrow gap beside a scale
  for (int l = 0; l + 1 < kKept; ++l) {
    for (int h = l == 0; h + 1 < kKept; ++h) {
      const double range = column.high.values[h] + column.low.values[l];
      if (!(range > 0)) continue;
      const double gap = std::min(gap_behind(column.low, l), gap_behind(column.high, h));
      const bool is_far =
          gap > (1 - 1e-9) * range && Rest(column, l, h).squares < column.squares / 2;
      const double width = is_far ? gap / range : 0.5;
      if (width <= widest) continue;
      if (!is_far && !(leaves_codes(column, l, h) && leaves_scale(column, l, h))) continue;
      // Five values could as well be the answers, and the rest their codes.
      if (is_far && std::max(l, h) > 4) {
        const Rest rest(column, l, h);
        const double outermost = std::max(column.low.values[0], column.high.values[0]);
        if (rest.count < column.count / 2 || std::max(-rest.low, rest.high) == outermost) continue;
      }
      widest = width;
      lows = l;
      highs = h;
    }
  }
  if (widest == 0) return;
  const Rest rest(column, lows, highs);
  const auto add = [&](const Extremes::End& end, double sign, int k) {
    const double value = sign * end.values[k], count = end.counts[k], gap = value - column.mean;
    found.push_back({j, value, end.counts[k], end.rows[k], 1 - rest.count / column.count, rest.low,
                     rest.high, std::sqrt(rest.squares / rest.count), widest > 0.5,
                     leaves_codes(column, lows, highs) && leaves_scale(column, lows, highs),
                     count * gap * gap > column.squares / 2});
  };
  for (int k = 0; k < lows; ++k) add(column.low, -1, k);
  for (int k = 0; k < highs; ++k) add(column.high, 1, k);
}

// The columns in which a row equals the sum of other rows, and how hard that is to get by chance.
class Matches {
 public:
  // `largest` is the largest cell in the sum.
  void add(double sum, double largest) {
    ++count_;
    dwarfing_ = std::min(dwarfing_, sum / largest);
    if (!sums_.insert(sum).second) return;  // the column may be a copy
    // Two Poisson counts with the mean s are equal once in 3.5 sqrt(s) times.
    const double odds = is_whole(sum) ? std::min(sum / 2, 3.5 * std::sqrt(sum)) : kInfinity;
    log_odds_ += std::log10(std::clamp(odds, 1.0, 0.1 / kRoundingOfSums));
  }

  // For a column that was made to match, by the choice of the rows.
  void add_given(double sum) {
    ++count_;
    sums_.insert(sum);
  }

  Index count() const { return count_; }

  double log_odds(Index columns) const {
    if (count_ < std::max(2.0, columns / 4.0)) return -kInfinity;
    double log_choices = 0;  // of the columns that match
    for (Index k = 0; k < columns - count_; ++k)
      log_choices += std::log10((columns - k) / (k + 1.0));
    // Totals usually fill their row, and chance matches seldom do.
    const double fullness = count_ == columns && columns > 2 ? 2 : 0;
    return log_odds_ + std::log10(std::max(dwarfing_, 1.0)) - log_choices + fullness;
  }

 private:
  Index count_ = 0;
  double log_odds_ = 0, dwarfing_ = kInfinity;
  std::set<double> sums_;
};

// The first of the rows before `end` that add up to `sum` in column j, or `end` if none do.
Index start_of_sum(const ColumnReader& reader, Index end, Index j, double sum) {
  Index start = end;
  double running = 0, least = kRoundingOfSums * std::abs(sum);
  for (Index next = end, step = 16; next > 0; step = std::min(2 * step, kRowsAtOnce)) {
    const Index size = std::min(step, next);
    const Vector cells = reader.column({next - size, size}, j);
    for (const double cell : cells.reverse()) {
      --next;
      running += cell;
      if (std::abs(running) > std::abs(sum) + least) return start;
      if (std::abs(running - sum) > least) continue;
      least = std::abs(running - sum);
      start = next;
    }
  }
  return start;
}

// Whether `row` is the sum of some rows above it. Column `pivot` tells of how many.
TotalRow subtotal_at(const Table& table, const ColumnReader& reader, Index row, Index pivot) {
  TotalRow best;
  const double given = reader.column({row, 1}, pivot)[0];
  for (Index end = row; given != 0 && end >= std::max(row - kMostSummaries, kFewestSummed); --end) {
    const Index first = start_of_sum(reader, end, pivot, given);
    if (end - first < kFewestSummed) continue;
    Matches matches;
    matches.add_given(std::abs(given));
    // This gives up once three columns have failed for each that matched.
    for (Index k = 1; k < table.columns && k < 4 * matches.count(); ++k) {
      const Index j = (pivot + k) % table.columns;
      const Vector cells = reader.column({first, row + 1 - first}, j);
      const auto summed = cells.head(end - first);
      const double sum = cells[row - first], slack = kRoundingOfSums * std::abs(sum);
      // A cell that repeats one other, among blanks or zeros, is no sum.
      const bool is_repeat = ((summed.array() - sum).abs() < slack).any();
      if (!is_repeat && std::abs(summed.sum() - sum) < slack) {
        matches.add(std::abs(sum), summed.cwiseAbs().maxCoeff());
      }
    }
    const double log_odds = matches.log_odds(table.columns) - std::log10(2.0 * kMostSummaries);
    if (log_odds > best.log_odds) best = {row, 1, first, end, log_odds};
    if ((end - first) * kRoundingOfSums > 1) break;  // a row more or less is lost in the rounding
  }
  return best;
}

// The end at which a column's sums lie.
const Extremes::End& outer_end(const Extremes::Column& column) {
  return column.mean < 0 ? column.low : column.high;
}

// A sum of many rows is many times the mean in its other columns too. That spares the search
// through the rows above each large cell of a heavy tail.
bool is_large_throughout(const ColumnReader& reader, const Extremes& extremes, Index row,
                         double multiple) {
  Index large = 0;
  Tile tile;
  reader.read({row, 1}, {0, length(extremes.columns)}, tile, [&](Index j, const Cells& cells) {
    large += std::abs(cells[0]) >= multiple / 8 * std::abs(extremes.columns[j].mean);
  });
  return large >= std::max(2.0, length(extremes.columns) / 4.0);
}

// Tries the two outermost cells of the column with the longest tail. One may be a grand total.
TotalRow find_subtotal(const Table& table, const ColumnReader& reader, const Extremes& extremes) {
  Index pivot = -1;
  double longest = 0;
  for (Index j = 0; j < table.columns; ++j) {
    const Extremes::Column& column = extremes.columns[j];
    const double gap = outer_end(column).values[0] - std::abs(column.mean);
    const double tail = gap * gap * column.count / column.squares;
    if (outer_end(column).counts[0] > 0 && tail > longest) {
      longest = tail;
      pivot = j;
    }
  }
  TotalRow best;
  for (int k = 0; k < 2 && pivot >= 0; ++k) {
    const Extremes::Column& column = extremes.columns[pivot];
    const Extremes::End& end = outer_end(column);
    const double multiple = end.values[k] / std::abs(column.mean);
    if (end.counts[k] == 0 || !is_large_throughout(reader, extremes, end.rows[k], multiple))
      continue;
    const TotalRow total = subtotal_at(table, reader, end.rows[k], pivot);
    if (total.log_odds > best.log_odds) best = total;
  }
  return best;
}

// Columns before `columns` are left empty.
Extremes extremes_of(const Table& table, Range columns, const Extremes& earlier) {
  const Index width = columns.first + columns.size;
  struct Sums : Extremes {
    Tile tile;
  };
  const ColumnReader reader(table);
  const auto zero = [&] {
    Sums sums{{std::vector<Extremes::Column>(width), {}}, {}};
    for (Index j = 0; j < length(earlier.columns); ++j) {
      sums.columns.at(j).low.values = earlier.columns[j].low.values;
      sums.columns.at(j).high.values = earlier.columns[j].high.values;
    }
    return sums;
  };
  const double sum_size = (3.0 + 6 * kKept) * width;
  return reduce(table, {kRowsAtOnce, 20, sum_size}, zero, [&](Range rows, Sums& sums) {
    reader.read(rows, columns, sums.tile, [&](Index j, const Cells& cells) {
      add_moments_of(sums.columns[j], cells);
      add_to_ends(sums.columns[j], cells, rows.first);
    });
  });
}

// With the first row and the last, where headers and totals stand.
Table sample_of(const Table& table) {
  const Index rows = counted_rows(table);
  if (rows <= 2 * kSampledRows) return table;
  Random random(0);
  Indices ranks = sample_ranks(rows, kSampledRows, 1, random);
  ranks.front() = 0;
  ranks.back() = rows - 1;
  return select_ranks(without_sequences(table), std::move(ranks));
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
  if (other.subtotal.log_odds > subtotal.log_odds) {
    subtotal = other.subtotal;
    for (Index* row : {&subtotal.row, &subtotal.first, &subtotal.end}) *row += first_row;
  }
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
  archive(size, subtotal.row, subtotal.count, subtotal.first, subtotal.end, subtotal.log_odds);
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
  Extremes extremes = extremes_of(table, {0, table.columns}, earlier);
  extremes.subtotal = find_subtotal(table, ColumnReader(table), extremes);
  return extremes;
}

Extremes screen_extremes(const Table& table, const Vector& variance) {
  require_columns(table.columns, variance.size());
  if (table.density < kLeastDensity) return {};
  if (counted_rows(table) <= 2 * kSampledRows) return find_extremes(table);
  const Table sample = sample_of(table);
  Indices suspects;
  bool has_whole_end = false;  // as the last suspect must, to hold a code
  Index pivot = 0;             // where the last row lies furthest out
  double furthest = 0;
  Tile tile;
  const auto judge = [&](Index j, const Cells& cells) {
    Extremes::Column column;
    add_moments_of(column, cells);
    if (column.squares < kLeastSampledVariance * column.count * variance[j] || column.count == 0 ||
        looks_split(cells)) {
      suspects.push_back(j);
      has_whole_end = is_whole(cells.minCoeff<Eigen::PropagateNumbers>()) ||
                      is_whole(cells.maxCoeff<Eigen::PropagateNumbers>());
    }
    const double gap = cells[sample.rows - 1] - column.mean;
    if (gap * gap > furthest * variance[j]) {
      furthest = gap * gap / variance[j];
      pivot = j;
    }
  };
  ColumnReader(sample).read({0, sample.rows}, {0, table.columns}, tile, judge);
  if (suspects.size() > 1) return find_extremes(table);
  Extremes extremes = has_whole_end ? extremes_of(table, {suspects[0], 1}, {}) : Extremes{};
  // The subtotals of small groups leave no wide gap, but one of them ends the table.
  extremes.subtotal = subtotal_at(table, ColumnReader(table), table.rows - 1, pivot);
  return extremes;
}

Extremes sample_extremes(const Table& table) {
  if (table.density < kLeastDensity) return {};
  const Table sample = sample_of(table);
  const Range columns{0, std::min(table.columns, kSampledColumns)};
  bool is_suspect = false;
  Tile tile;
  ColumnReader(sample).read({0, sample.rows}, columns, tile, [&](Index, const Cells& cells) {
    is_suspect = is_suspect || looks_split(cells);
  });
  return is_suspect ? extremes_of(sample, columns, {}) : Extremes{};
}

std::vector<Isolated> find_isolated(const Extremes& extremes) {
  std::vector<Isolated> found;
  for (Index j = 0; j < length(extremes.columns); ++j) add_isolated(extremes.columns[j], j, found);
  return found;
}

std::vector<TotalRow> find_totals(const Extremes& extremes, Index rows) {
  std::map<std::array<Index, 3>, Matches> matches;  // by the row, count and end of a `TotalRow`
  for (const Extremes::Column& column : extremes.columns) {
    const Extremes::End& end = outer_end(column);
    const double top = end.values[0], all = std::abs(column.mean) * column.count;
    double sum = 0;
    Index count = 0, row = rows;
    for (int k = 0; k + 1 < kKept && end.counts[k + 1] > 0; ++k) {
      sum += end.counts[k] * end.values[k];
      count += end.counts[k];
      row = std::min(row, end.rows[k]);
      if (column.count - count < kFewestSummed * count) break;
      if (count > 1 && end.values[k] <= 2 * end.values[k + 1]) continue;
      const auto is_near = [&](double a, double b) {
        return std::abs(a - b) < kRoundingOfSums * sum;
      };
      const double rest = all - sum, largest = std::abs(end.values[k + 1]);
      const bool has_grand_total = count > 2 && is_near(sum, 2 * top) && is_near(rest, top);
      if (is_near(rest, sum) || has_grand_total) {
        matches[{row, count, row}].add(sum, largest);
      } else if (count == 1 && is_near(rest, sum + sum / (column.count - 2))) {
        matches[{row, count, std::min(row, rows - 2)}].add(sum, largest);  // with a row of means
      }
    }
  }
  std::vector<TotalRow> totals{extremes.subtotal};
  for (const auto& [key, columns] : matches) {
    totals.push_back({key[0], key[1], 0, key[2], columns.log_odds(length(extremes.columns))});
  }
  return totals;
}

}  // namespace loadstone
