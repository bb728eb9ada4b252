#include "loadstone/data/holes.hpp"

#include "loadstone/data/fingerprints.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/data/tiles.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {
namespace {

constexpr Index kMostCondensedColumns = 1024;
constexpr Index kCellsAtHand = 2'000'000;

struct ColumnSums {
  void operator+=(const ColumnSums& other) { powers += other.powers; }
  Matrix powers;  // columns: sum(w), sum(w d), sum(w d^2) over the observed cells
  Tile tile;
};

void add_dense_powers(const Table& table, Range rows, const Standardiser& centring,
                      ColumnSums& sums) {
  for_each_tile(table, rows, centring, sums.tile, [&](Range columns, const auto& block) {
    double* __restrict counts = &sums.powers(columns.first, 0);
    double* __restrict first = &sums.powers(columns.first, 1);
    double* __restrict second = &sums.powers(columns.first, 2);
    for (Index i = 0; i < rows.size; ++i) {
      const double weight = table.weight(rows.first + i);
      const double* __restrict cells = block.col(i).data();
      for (Index j = 0; j < columns.size; ++j) {
        const double cell = std::isnan(cells[j]) ? 0 : cells[j];
        counts[j] += std::isnan(cells[j]) ? 0 : weight;
        first[j] += weight * cell;
        second[j] += weight * cell * cell;
      }
    }
  });
}

void add_sparse_powers(const Table& table, Range rows, const SparseReader& reader,
                       ColumnSums& sums) {
  SparseRow row;
  Vector missing = Vector::Zero(table.columns);
  double total = 0;
  for (Index i = rows.first; i < rows.first + rows.size; ++i) {
    reader.read(i, row);
    total += table.weight(i);
    for (Index e = 0; e < row.size; ++e) {
      const Index j = row.columns[e];
      const double cell = row.values[e];
      if (std::isnan(cell)) {
        missing[j] += table.weight(i);
      } else {
        sums.powers(j, 1) += table.weight(i) * cell;
        sums.powers(j, 2) += table.weight(i) * cell * cell;
      }
    }
  }
  sums.powers.col(0).array() += total - missing.array();
}

struct ColumnSumsJob {
  static constexpr const char* kName = "column sums";
  using Result = Matrix;

  Matrix run(const Part& part) const {
    const Table& table = part.table;
    const Standardiser centring = Standardiser::centring(centre);
    const SparseReader reader = SparseReader::centring(table, centre);
    const auto zero = [&] { return ColumnSums{Matrix::Zero(table.columns, 3), {}}; };
    const auto add = [&](Range rows, ColumnSums& sums) {
      table.is_sparse() ? add_sparse_powers(table, rows, reader, sums)
                        : add_dense_powers(table, rows, centring, sums);
    };
    const Blocking pass =
        table.is_sparse() ? Blocking{4096, 10, 3.0 * table.columns} : tile_blocking(table);
    Matrix powers = reduce(table, pass, zero, add).powers;
    require_usable(0 * powers.col(1));
    return powers;
  }
  void fields(Archive& archive) { archive(centre); }

  Vector centre;
};

// Appends rows with the mean and covariance of a group that has one pattern.
void add_stand_ins(const Table& group, Matrix& cells, Vector& weights) {
  const Index p = group.columns;
  const Vector zeros = Vector::Zero(p);
  const Vector example = cells_of(select_rows(group, {0}));
  const Moments moments =
      compute_moments(example.hasNaN() ? filled(group, zeros) : group, Second::full);
  const Vector mean = example.array().isNaN().select(example, moments.mean);
  // With B' S B = I, S B is a square root of S, even if S is singular.
  const Matrix root = product(moments.covariance, orthogonalise(moments.covariance, 1e-12).basis());

  const Index rank = root.cols(), first = cells.cols(), count = std::max<Index>(2 * rank, 1);
  cells.conservativeResize(p, first + count);
  weights.conservativeResize(first + count);
  weights.tail(count).setConstant(moments.weight / count);
  cells.rightCols(count).colwise() = mean;
  cells.middleCols(first, rank) += std::sqrt(rank) * root;
  cells.rightCols(rank) -= std::sqrt(rank) * root;
}

}  // namespace

std::optional<Moments> moments_if_complete(const Source& source, Second second,
                                           Precision precision) {
  try {
    return compute_moments(source, second, precision);
  } catch (const NotFinite&) {
    return std::nullopt;  // observed_moments tells holes from infinities
  }
}

ObservedMoments observed_moments(const std::vector<Source>& sources) {
  const Index p = sources[0].columns();
  ObservedMoments moments;
  // A second pass is needed only about means that lie far from zero.
  Vector centre = Vector::Zero(p);
  for (int pass = 0; pass == 0 || (pass == 1 && !centre.isZero(0)); ++pass) {
    Matrix sums = Matrix::Zero(p, 3);
    moments.weight = 0;
    for (const Source& source : sources) {
      if (source.table() && !has_counted_row(*source.table())) continue;
      sums += source.reduce(ColumnSumsJob{centre});
      moments.weight += source.weight();
    }
    if (Index j; sums.col(0).minCoeff(&j) == 0) throw NotFinite(j, true);
    const Vector shift = sums.col(1).cwiseQuotient(sums.col(0));
    moments.mean = centre + shift;
    moments.variance = sums.col(2).cwiseQuotient(sums.col(0)) - shift.cwiseAbs2();
    moments.shares = sums.col(0) / moments.weight;
    centre = sparing_centre(moments.mean, moments.variance);
  }
  require_usable(moments.variance);
  moments.variance = moments.variance.cwiseMax(0.0);
  return moments;
}

Condensed::Condensed(const Source& source) : rows_(source) {
  if (source.table()) {
    condense(*source.table());
  } else {
    others_ = rows_ = source.keeping(Keep::observed);
  }
}

void Condensed::condense(const Table& table) {
  const Fingerprints fingerprints(table);
  Indices complete, others;
  for (Index row = 0; row < table.rows; ++row) {
    if (table.weight(row) == 0 || fingerprints.rows[row] == fingerprints.blank) continue;
    (fingerprints.rows[row] == Fingerprints::kComplete ? complete : others).push_back(row);
  }
  const Index p = table.columns, enough = p <= kMostCondensedColumns ? 4 * p + 50 : table.rows + 1;
  Matrix cells(p, 0);
  Vector weights;
  Indices rest;
  const auto place = [&](auto first, auto last) {
    if (last - first >= enough)
      return add_stand_ins(select_rows(table, {first, last}), cells, weights);
    rest.insert(rest.end(), first, last);
  };
  place(complete.begin(), complete.end());
  complete_count_ = length(complete);
  complete_ = cells.cols() > 0 ? owning_table(cells, weights) : select_rows(table, complete);

  const auto print = [&](Index row) { return fingerprints.rows[row]; };
  std::stable_sort(others.begin(), others.end(),
                   [&](Index a, Index b) { return print(a) < print(b); });
  for (auto first = others.begin(), last = first; first != others.end(); first = last) {
    last =
        std::find_if(first, others.end(), [&](Index row) { return print(row) != print(*first); });
    place(first, last);
  }

  std::vector<Table> parts;
  if (cells.cols() > 0) {
    stand_ins_ = parts.emplace_back(owning_table(std::move(cells), std::move(weights)));
  }
  if (!rest.empty()) {
    std::sort(rest.begin(), rest.end());
    others_ = parts.emplace_back(length(rest) == table.rows ? table : select_rows(table, rest));
  }
  if (parts.empty()) throw NotFinite(0, true);
  rows_ = Source(std::move(parts));
}

Source Condensed::thinned(Index count, Random& random) const {
  if (!others_ || (others_->counted_rows() <= count && !rows_.is_stream())) return rows_;
  const Table sample = others_->sample(count, 1, random);
  const Vector weights = row_weights(sample);
  std::vector<Table> parts;
  if (stand_ins_) parts.push_back(*stand_ins_);
  parts.push_back(owning_table(cells_of(sample), weights * (others_->weight() / weights.sum())));
  return Source(std::move(parts));
}

std::optional<Table> Condensed::complete_at_hand(Index least) const {
  if (complete_) return complete_count_ > least ? complete_ : std::nullopt;
  const Source complete = rows_.keeping(Keep::complete);
  if (complete.counted_rows() <= least) return std::nullopt;
  Random random(0);
  return complete.sample(std::clamp<Index>(kCellsAtHand / rows_.columns(), 16, 512), 8, random);
}

}  // namespace loadstone
