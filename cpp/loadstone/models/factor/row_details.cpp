#include "loadstone/models/factor/row_details.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::factor {
namespace {

constexpr Index kAlwaysTallied = 1024;

// At most 4 MB of them, unless the rows are very long.
Index far_row_count(Index p) { return std::clamp<Index>((1 << 19) / p, 8, 512); }

// The rows of greatest length among those that it is shown.
struct Longest {
  void add(double squared_length, Index row) {
    if (squared_length < least) return;
    rows.emplace_back(squared_length, row);
    if (length(rows) >= 2 * count) prune();
  }
  void prune() {
    if (length(rows) <= count) return;
    std::nth_element(rows.begin(), rows.begin() + count - 1, rows.end(), std::greater());
    rows.resize(count);
    least = rows.back().first;
  }
  void operator+=(const Longest& other) {
    for (const auto& [squared_length, row] : other.rows) add(squared_length, row);
  }

  Index count;
  double least = -kInfinity;
  std::vector<std::pair<double, Index>> rows = {};
  Tile tile = {};
  SparseRow stored = {};
};

Table farthest_rows(const Table& table, const Moments& moments) {
  constexpr Index kBlockRows = 64, kBlockColumns = 256;
  const Index p = table.columns;
  const Standardiser standardiser = standardiser_of(moments);
  const auto add_dense = [&](Range rows, Longest& longest) {
    Eigen::Array<double, kBlockRows, 1> squares = decltype(squares)::Zero();
    for (Index index = 0; index < divide_up(p, kBlockColumns); ++index) {
      const Range columns = piece(index, kBlockColumns, p);
      auto block = longest.tile.shaped(columns.size, rows.size);
      read_block(table, rows, columns, standardiser, block);
      for (Index i = 0; i < rows.size; ++i) squares[i] += block.col(i).squaredNorm();
    }
    for (Index i = 0; i < rows.size; ++i) {
      if (table.weight(rows.first + i) > 0) longest.add(squares[i], rows.first + i);
    }
  };
  // Less the squared length of a row of zeros, which is the same for all.
  const auto add_sparse = [&](Range rows, Longest& longest) {
    const SparseReader reader(table, {});
    for (Index i = rows.first; i < rows.first + rows.size; ++i) {
      reader.read(i, longest.stored);
      double squares = 0;
      for (Index e = 0; e < longest.stored.size; ++e) {
        const Index j = longest.stored.columns[e];
        const double value = longest.stored.values[e], scale = standardiser.scale[j];
        squares += value * scale * (value - 2 * standardiser.centre[j]) * scale;
      }
      if (table.weight(i) > 0) longest.add(squares, i);
    }
  };
  const auto none = [&] { return Longest{far_row_count(p)}; };
  Longest longest = table.is_sparse() ? reduce(table, {1024, 4}, none, add_sparse)
                                      : reduce(table, {kBlockRows, 4}, none, add_dense);
  longest.prune();
  Indices chosen;
  for (const auto& entry : longest.rows) chosen.push_back(entry.second);
  std::sort(chosen.begin(), chosen.end());
  return select_rows(table, std::move(chosen));
}

void keep_farthest(RowDetails& details, const Table& rows) {
  const Table farthest = farthest_rows(rows, details.moments);
  details.far_rows = cells_of(farthest);
  details.far_weights = row_weights(farthest);
}

struct DetailsJob {
  static constexpr const char* kName = "row details";
  using Result = RowDetails;

  RowDetails run(const Part& part) const {
    RowDetails details;
    details.moments = compute_moments(part.table, second, precision);
    keep_farthest(details, part.table);
    if (second == Second::full || part.table.columns <= kAlwaysTallied)
      details.tallies = tally_values(part.table);
    return details;
  }
  void fields(Archive& archive) { archive(second, precision); }

  Second second;
  Precision precision;
};

}  // namespace

void RowDetails::operator+=(const RowDetails& other) {
  moments += other.moments;
  for (Index j = 0; j < length(tallies); ++j) tallies[j] += other.tallies[j];
  Matrix cells(far_rows.rows(), far_rows.cols() + other.far_rows.cols());
  Vector weights(cells.cols());
  cells << far_rows, other.far_rows;
  weights << far_weights, other.far_weights;
  keep_farthest(*this, owning_table(std::move(cells), std::move(weights)));
}

std::optional<RowDetails> details_if_complete(const Source& source, Second second,
                                              Precision precision) {
  try {
    RowDetails details = source.reduce(DetailsJob{second, precision});
    require_usable(details.moments.variance);
    return details;
  } catch (const NotFinite&) {
    return std::nullopt;
  }
}

}  // namespace loadstone::factor
