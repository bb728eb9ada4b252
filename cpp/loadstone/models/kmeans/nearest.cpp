#include "loadstone/models/kmeans/nearest.hpp"

#include "loadstone/kernels/products.hpp"

namespace loadstone::kmeans {
namespace {

// A squared distance below this share of |x|^2 has lost six of its sixteen digits.
constexpr double kSmallestTrustedShare = 1e-6;

// Sets NaN to zero, and lists where it was.
template <class Column>
void clear_holes(double* values, Index count, Column column_of, Indices& holes) {
  for (Index e = 0; e < count; ++e) {
    if (!std::isnan(values[e])) continue;
    holes.push_back(column_of(e));
    values[e] = 0;
  }
}

struct TwoLeast {
  Lane least, second;
  Lane column;  // of the least, unless the two are equal
};

// For each lane. Eigen has vectors for min and max but not for a choice, so the column is found by
// arithmetic: any other entry's gap from the least is scaled to exceed every column's number.
TwoLeast two_least(const Lanes& values) {
  const auto count = static_cast<double>(values.cols());
  Lane least = Lane::Constant(kInfinity), second = least, column = Lane::Constant(count - 1);
  for (Index k = 0; k < values.cols(); ++k) {
    const auto entries = values.col(k).array();
    second = second.min(least.max(entries));
    least = least.min(entries);
  }
  const Lane scale = (count / (second - least)).min(std::numeric_limits<double>::max());
  for (Index k = 0; k < values.cols(); ++k) {
    column = column.min((values.col(k).array() - least) * scale + static_cast<double>(k));
  }
  return {least, second, column};
}

}  // namespace

NearestCentres::NearestCentres(const Table& table, const Centres& centres)
    : table_(table),
      centres_(centres),
      centring_(Standardiser::centring(centres.origin)),
      as_given_(Standardiser::centring(Vector::Zero(table.columns))),
      doubled_(Matrix::Zero(padded_height(centres.count()), table.columns)) {
  require_columns(table.columns, centres.points.rows());
  require_columns(table.columns, centres.origin.size());
  if (table.is_sparse()) sparse_.emplace(SparseReader::centring(table, centres.origin));
  doubled_.topRows(centres.count()) = -2 * (centres.points.colwise() - centres.origin).transpose();
  lengths_ = doubled_.rowwise().squaredNorm() / 4;
  if (!lengths_.allFinite()) {
    Index largest;
    doubled_.cwiseAbs().colwise().maxCoeff().maxCoeff(&largest);
    throw NotFinite(largest);
  }
}

void NearestCentres::multiply_dense(RowIndices rows, Neighbours& found) const {
  const Index p = table_.columns;
  Matrix& cells = found.cells;
  cells.resize(p, kLanes);
  read_block(table_, rows, {0, p}, centring_, cells.leftCols(rows.size));
  cells.rightCols(kLanes - rows.size).setZero();
  for (Index i = 0; i < rows.size; ++i) {
    found.lengths[i] = cells.col(i).squaredNorm();
    if (!std::isnan(found.lengths[i])) continue;
    clear_holes(&cells(0, i), p, [](Index j) { return j; }, found.holes[i]);
    found.lengths[i] = cells.col(i).squaredNorm();
  }
  found.lanes.resize(kLanes, p);
  transpose(found.lanes, cells);
  for (Index k = 0; k < centres_.count(); ++k) found.partial.col(k).setConstant(lengths_[k]);
  const Range next = Range{rows.first, rows.list ? 0 : rows.size}.next();
  add_product(found.partial, found.lanes, doubled_.transpose(),
              lookahead(table_, next, {0, p}, centres_.count()));
}

void NearestCentres::multiply_sparse(RowIndices rows, Neighbours& found) const {
  found.partial.setZero();
  for (Index i = 0; i < rows.size; ++i) {
    SparseRow& row = found.entries[i];
    sparse_->read(rows[i], row);
    clear_holes(
        row.values.data(), row.size, [&](Index e) { return row.columns[e]; }, found.holes[i]);
    found.lengths[i] = Vector::Map(row.values.data(), row.size).squaredNorm();
    found.row = lengths_;
    add_gathered(found.row.data(), doubled_, row.columns.data(), row.values.data(), row.size);
    found.partial.row(i) = found.row.head(centres_.count());
  }
}

void NearestCentres::find(RowIndices rows, Neighbours& found) const {
  const Index count = centres_.count();
  found.is_sparse = sparse_.has_value();
  found.partial.resize(kLanes, count);
  found.lengths.setZero();
  for (Indices& holes : found.holes) holes.clear();
  sparse_ ? multiply_sparse(rows, found) : multiply_dense(rows, found);

  Lane sizes = found.lengths;  // of the terms that were added
  for (Index i = 0; i < rows.size; ++i) {
    if (!std::isfinite(found.lengths[i])) {
      read_as_given(rows[i], found.row);
      Index largest;
      found.row.array().isNaN().select(0.0, found.row.array().abs()).maxCoeff(&largest);
      throw NotFinite(largest);
    }
    if (found.holes[i].empty()) continue;
    found.row.setZero(doubled_.rows());
    for (Index j : found.holes[i]) found.row += doubled_.col(j).cwiseAbs2();
    found.partial.row(i) -= found.row.head(count).transpose() / 4;
    sizes[i] += found.row.maxCoeff() / 4;
  }

  const auto [least, second, place] = two_least(found.partial);
  // A centre that is in question has |c| <= |x| + |x - c|, which bounds the rounding.
  found.nearest = (found.lengths + least).max(0.0);
  const Lane doubt = 8 * (table_.columns + 4) * kEpsilon * (sizes + found.nearest) +
                     count * std::numeric_limits<double>::min();
  found.lead = ((found.lengths + second - doubt).max(0.0).sqrt() - (found.nearest + doubt).sqrt());
  for (Index i = 0; i < rows.size; ++i) {
    found.labels[i] = static_cast<Label>(place[i]);
    if (!(found.lead[i] > 0)) break_tie(rows[i], i, least[i] + 2 * doubt[i], found);
  }
}

// Among the centres whose partial distance is at most `limit`.
void NearestCentres::break_tie(Index row, Index i, double limit, Neighbours& found) const {
  read_as_given(row, found.row);
  found.lead[i] = 0;
  found.nearest[i] = kInfinity;
  for (Label k = 0; k < centres_.count(); ++k) {
    if (found.partial(i, k) > limit) continue;
    const double squared = summed_squares(found.row, k);
    if (!(squared < found.nearest[i])) continue;
    found.nearest[i] = squared;
    found.labels[i] = k;
  }
}

double NearestCentres::squared_distance(RowIndices rows, Index i, Index k,
                                        Neighbours& found) const {
  const double squared = found.lengths[i] + found.partial(i, k);
  if (squared >= kSmallestTrustedShare * (found.lengths[i] + lengths_[k])) return squared;
  read_as_given(rows[i], found.row);
  return summed_squares(found.row, k);
}

void NearestCentres::read_as_given(Index row, Vector& cells) const {
  cells.resize(table_.columns);
  read_block(table_, Range{row, 1}, {0, table_.columns}, as_given_, cells);
}

double NearestCentres::summed_squares(const Vector& cells, Index k) const {
  return cells.array().isNaN().select(0.0, (cells - centres_.points.col(k)).array().square()).sum();
}

}  // namespace loadstone::kmeans
