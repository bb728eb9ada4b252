#include "loadstone/data/holes.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/linalg/decompositions.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone {
namespace {

constexpr Index kMostCondensedColumns = 1024;
constexpr Index kScanColumns = 256;

// Calls body(columns, block) for tiles that cover some rows.
template <class Body>
void scan_rows(const Table& table, Range rows, const Standardiser& centring, Tile& tile,
               Body&& body) {
  for (Index index = 0; index < divide_up(table.columns, kScanColumns); ++index) {
    const Range columns = piece(index, kScanColumns, table.columns);
    auto block = tile.shaped(columns.size, rows.size);
    read_block(table, rows, columns, centring, block);
    body(columns, block);
  }
}

Blocking scan_blocking(const Table& table) { return {table.stored_by_rows() ? 16 : 128, 10}; }

struct ColumnSums {
  void operator+=(const ColumnSums& other) { powers += other.powers; }
  Matrix powers;  // columns: sum(w), sum(w d), sum(w d^2) over the observed cells
  Tile tile;
};

Matrix column_sums(const Table& table, const Vector& centre) {
  const Standardiser centring = Standardiser::centring(centre);
  const auto zero = [&] { return ColumnSums{Matrix::Zero(table.columns, 3), {}}; };
  return reduce(table, scan_blocking(table), zero,
                [&](Range rows, ColumnSums& sums) {
                  scan_rows(table, rows, centring, sums.tile,
                            [&](Range columns, const auto& block) {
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
                })
      .powers;
}

}  // namespace

std::optional<Moments> moments_if_complete(const Table& table, Second second) {
  try {
    return compute_moments(table, second);
  } catch (const NotFinite&) {
    return std::nullopt;  // observed_moments tells holes from infinities
  }
}

Fingerprints::Fingerprints(const Table& table) : rows(table.rows) {
  // The sum of a random key for each hole. Two patterns collide once in 2^64.
  std::mt19937_64 engine;
  std::vector<std::uint64_t> keys(table.columns);
  for (std::uint64_t& key : keys) blank += key = engine();
  const Standardiser as_given = Standardiser::centring(Vector::Zero(table.columns));
  map<Tile>(table, scan_blocking(table), [&](Range range, Tile& tile) {
    scan_rows(table, range, as_given, tile, [&](Range columns, const auto& block) {
      for (Index i = 0; i < range.size; ++i) {
        const double* cells = block.col(i).data();
        std::uint64_t sum = 0;
        for (Index j = 0; j < columns.size; ++j) {
          sum += keys[columns.first + j] & (std::isnan(cells[j]) ? ~std::uint64_t{0} : 0);
        }
        rows[range.first + i] += sum;
      }
    });
  });
}

Vector weights_without_blank_rows(const Table& table, const Fingerprints& fingerprints) {
  Vector weights(table.rows);
  for (Index row = 0; row < table.rows; ++row) {
    weights[row] = fingerprints.rows[row] == fingerprints.blank ? 0 : table.weight(row);
  }
  return weights;
}

ObservedMoments observed_moments(const std::vector<Table>& parts) {
  if (parts.empty()) throw NotFinite(0);
  const Index p = parts[0].columns;
  ObservedMoments moments;
  for (const Table& part : parts) moments.weight += total_weight(part);
  // The first pass finds a centre, about which the second loses no digits.
  moments.mean = Vector::Zero(p);
  for (int pass = 0; pass < 2; ++pass) {
    Matrix sums = Matrix::Zero(p, 3);
    for (const Table& part : parts) sums += column_sums(part, moments.mean);
    const Vector shift = sums.col(1).cwiseQuotient(sums.col(0));
    moments.mean += shift;
    moments.variance = sums.col(2).cwiseQuotient(sums.col(0)) - shift.cwiseAbs2();
    moments.shares = sums.col(0) / moments.weight;
    require_usable(pass == 0 ? Vector(0 * shift) : moments.variance);
  }
  moments.variance = moments.variance.cwiseMax(0.0);
  return moments;
}

Condensed::Condensed(const Table& table) : cells_(table.columns, 0) {
  const Fingerprints fingerprints(table);
  Indices complete, others;
  for (Index row = 0; row < table.rows; ++row) {
    if (table.weight(row) == 0 || fingerprints.rows[row] == fingerprints.blank) continue;
    (fingerprints.rows[row] == Fingerprints::kComplete ? complete : others).push_back(row);
  }
  const Index p = table.columns, enough = p <= kMostCondensedColumns ? 4 * p + 50 : table.rows + 1;
  complete_count_ = length(complete);
  if (!complete.empty()) complete_ = select_rows(table, std::move(complete));

  Indices rest;
  const auto place = [&](const Table& group) {
    if (group.rows >= enough) return add_stand_ins(group);
    rest.insert(rest.end(), group.selection->begin(), group.selection->end());
  };
  if (complete_) place(*complete_);
  const Index complete_stand_ins = cells_.cols();
  const auto print = [&](Index row) { return fingerprints.rows[row]; };
  std::stable_sort(others.begin(), others.end(),
                   [&](Index a, Index b) { return print(a) < print(b); });
  for (auto first = others.begin(), last = first; first != others.end(); first = last) {
    last =
        std::find_if(first, others.end(), [&](Index row) { return print(row) != print(*first); });
    if (last - first >= enough) {
      add_stand_ins(select_rows(table, {first, last}));
    } else {
      for (auto row = first; row != last; ++row) rest.push_back(table.source_row(*row));
    }
  }

  if (cells_.cols() > 0) parts_.push_back(view_of(cells_, weights_));
  if (complete_stand_ins > 0) {
    complete_ = parts_[0];
    complete_->rows = complete_stand_ins;
  }
  if (length(rest) == table.rows) {
    parts_.push_back(table);
  } else if (!rest.empty()) {
    std::sort(rest.begin(), rest.end());
    Table& part = parts_.emplace_back(table);
    part.rows = length(rest);
    part.selection = std::make_shared<const Indices>(std::move(rest));
  }
}

void Condensed::add_stand_ins(const Table& group) {
  const Index p = group.columns;
  const Vector zeros = Vector::Zero(p);
  Vector example(p);
  read_block(group, Range{0, 1}, {0, p}, Standardiser::centring(zeros), example);
  const Moments moments =
      compute_moments(example.hasNaN() ? filled(group, zeros) : group, Second::full);
  const Vector mean = example.array().isNaN().select(example, moments.mean);
  // With B' S B = I, S B is a square root of S, even if S is singular.
  const Matrix root = product(moments.covariance, orthogonalise(moments.covariance, 1e-12).basis());

  const Index rank = root.cols(), first = cells_.cols(), count = std::max<Index>(2 * rank, 1);
  cells_.conservativeResize(p, first + count);
  weights_.conservativeResize(first + count);
  weights_.tail(count).setConstant(moments.weight / count);
  cells_.rightCols(count).colwise() = mean;
  cells_.middleCols(first, rank) += std::sqrt(rank) * root;
  cells_.rightCols(rank) -= std::sqrt(rank) * root;
}

}  // namespace loadstone
