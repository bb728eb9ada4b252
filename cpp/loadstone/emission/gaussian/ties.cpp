#include "loadstone/emission/gaussian/ties.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/emission/gaussian/tally.hpp"

namespace loadstone::emission {
namespace {

constexpr double kBlur = 0.1;
// A value is tied if this many rows have it, or this many copies of one row.
constexpr double kFewestRows = 2.5, kFewestCopies = 11.5;
// A component could gain little from rare values. A column has ties if one value has the first
// share, and lists those that have the second. In a sample, the third raises a suspicion.
constexpr double kCommonShare = 0.0199, kListedShare = 0.0099, kSuspectShare = 0.008;
constexpr Index kMostListed = 8;
// The farthest tenth of the other cells may be outliers, and never counts.
constexpr double kNearestShare = 0.9;
// These bound the memory of the tallies: the rows or values for a column, and for all columns.
constexpr Index kMostScreened = 700, kMostValues = 12'000, kMostEntries = 1'000'000;

using Entries = std::vector<Tally::Entry>;

struct ColumnTies {
  double grid = 0, mean_variance = 0;
  std::vector<std::pair<double, double>> listed;  // each value, and its extra variance
};

bool is_tied(const Tally::Entry& entry, double row_weight) {
  return entry.weight > row_weight * (entry.is_shared ? kFewestRows : kFewestCopies);
}

// Of the cells of this weight that are nearest to entry i. The entries are in order.
double mean_squared_distance(const Entries& entries, Index i, double weight) {
  const auto distance = [&](Index other) {
    const bool exists = other >= 0 && other < length(entries);
    return exists ? std::abs(entries[other].value - entries[i].value) : kInfinity;
  };
  double total = 0, left = weight;
  for (Index below = i - 1, above = i + 1; left > 0 && above - below <= length(entries);) {
    const Index next = distance(below) < distance(above) ? below-- : above++;
    total += std::min(left, entries[next].weight) / weight * distance(next) * distance(next);
    left -= entries[next].weight;
  }
  return total;
}

ColumnTies ties_of(Entries entries, double row_weight) {
  double total = 0, tied = 0, commonest = 0;
  for (const Tally::Entry& entry : entries) {
    total += entry.weight;
    if (!is_tied(entry, row_weight)) continue;
    tied += entry.weight;
    commonest = std::max(commonest, entry.weight);
  }
  ColumnTies ties;
  if (commonest < kCommonShare * total || entries.size() < 2) return ties;
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.value < b.value; });
  if (tied > 0.499 * total) {
    double step = kInfinity;
    for (Index i = 1; i < length(entries); ++i) {
      step = std::min(step, entries[i].value - entries[i - 1].value);
    }
    ties.mean_variance = ties.grid = kBlur * step * step;
  }

  Indices common;
  for (Index i = 0; i < length(entries); ++i) {
    if (is_tied(entries[i], row_weight) && entries[i].weight > kListedShare * total)
      common.push_back(i);
  }
  std::stable_sort(common.begin(), common.end(),
                   [&](Index a, Index b) { return entries[a].weight > entries[b].weight; });
  for (Index i : common) {
    const double weight = entries[i].weight,
                 near = std::min(weight, kNearestShare * (total - weight));
    const double extra = kBlur * mean_squared_distance(entries, i, near) - ties.grid;
    if (!(extra > 0.499 * ties.grid)) continue;
    ties.listed.emplace_back(entries[i].value, extra);
    ties.mean_variance += extra * weight / total;
    if (length(ties.listed) == kMostListed) break;
  }
  return ties;
}

void set_column(Ties& ties, Index j, const ColumnTies& column) {
  if (length(column.listed) > ties.values.rows()) {
    const Matrix blank = Matrix::Zero(length(column.listed), ties.grid.size());
    ties.values.conservativeResizeLike(blank);
    ties.extra.conservativeResizeLike(blank);
  }
  ties.grid[j] = column.grid;
  for (Index a = 0; a < length(column.listed); ++a) {
    std::tie(ties.values(a, j), ties.extra(a, j)) = column.listed[a];
  }
}

Index most_values(const Indices& columns) {
  return std::clamp<Index>(kMostEntries / length(columns), 300, kMostValues);
}

// The columns in which some rows of the sample repeat a value, or have too few cells to tell.
Indices screen(const Table& sample, const Indices& columns, double row_weight) {
  Random random(0);
  const Index rows = std::clamp<Index>(kMostEntries / 4 / length(columns), 100, kMostScreened);
  const std::vector<Tally> tallies =
      tally_columns(sample_rows(sample, rows, 1, random), columns, rows);
  const Index rows_seen = std::min(rows, counted_rows(sample));
  Indices suspects;
  for (Index c = 0; c < length(columns); ++c) {
    const Entries entries = tallies[c].entries();
    double total = 0, commonest = 0;
    for (const Tally::Entry& entry : entries) {
      total += entry.weight;
      commonest = std::max(commonest, entry.weight);
    }
    const double least = std::max(kSuspectShare * total, kFewestRows * row_weight);
    if (commonest > least || length(entries) < rows_seen / 10) suspects.push_back(columns[c]);
  }
  return suspects;
}

}  // namespace

double Ties::variance(Index j, double cell) const {
  if (std::isnan(cell)) return 0;
  double total = grid[j];
  for (Index a = 0; a < values.rows(); ++a) total += values(a, j) == cell ? extra(a, j) : 0;
  return total;
}

MeasuredTies measure_ties(const Source& source, const Table& sample, const Indices& columns,
                          double row_weight) {
  MeasuredTies measured{Ties::none(source.columns()), Vector::Zero(source.columns())};
  if (columns.empty()) return measured;
  const Indices suspects = screen(sample, columns, row_weight);
  if (suspects.empty()) return measured;
  const bool is_all = counted_rows(sample) == source.counted_rows();
  std::vector<Tally> tallies =
      tally_columns(is_all ? Source(sample) : source, suspects, most_values(suspects));

  // A column with too many values to count is judged by a sample.
  Indices crowded;
  for (Index c = 0; c < length(suspects); ++c) {
    if (tallies[c].gave_up()) crowded.push_back(suspects[c]);
  }
  if (!crowded.empty()) {
    Random random(0);
    const Index rows = most_values(crowded);
    std::vector<Tally> sampled = tally_columns(sample_rows(sample, rows, 1, random), crowded, rows);
    auto next = sampled.begin();
    for (Tally& tally : tallies) {
      if (tally.gave_up()) tally = std::move(*next++);
    }
  }
  for (Index c = 0; c < length(suspects); ++c) {
    const ColumnTies column = ties_of(tallies[c].entries(), row_weight);
    set_column(measured.ties, suspects[c], column);
    measured.mean_variance[suspects[c]] = column.mean_variance;
  }
  return measured;
}

void add_new_ties(Ties& ties, const Source& rows, const Indices& columns, const Vector& constants,
                  double weight) {
  if (columns.empty()) return;
  std::vector<Tally> tallies = tally_columns(rows, columns, rows.counted_rows() + 1);
  for (Index c = 0; c < length(columns); ++c) {
    tallies[c].add({constants[columns[c]], weight, 0, true});
    set_column(ties, columns[c], ties_of(tallies[c].entries(), 1));
  }
}

}  // namespace loadstone::emission
