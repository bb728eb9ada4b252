// The rows that equal the sums of others.

#include <map>
#include <set>

#include "loadstone/data/extremes_parts.hpp"

namespace loadstone {
namespace {

// Totals are often written with fewer digits than their cells have.
constexpr double kRoundingOfSums = 1e-3;
constexpr Index kFewestSummed = 4;
// Rows of means and the like may part a total from its rows. pandas' describe() has this many.
constexpr Index kMostSummaries = 8;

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

}  // namespace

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
