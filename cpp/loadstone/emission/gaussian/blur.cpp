#include "loadstone/emission/gaussian/blur.hpp"

#include "loadstone/kernels/products.hpp"

namespace loadstone::emission {

Blur::Blur(const Ties& ties, const Reading& reading, Index components) : ties_(ties) {
  const Standardiser& standardiser = reading.standardiser;
  for (Index j = 0; j < ties.grid.size(); ++j) {
    auto values = ties_.values.col(j).array();
    values = (values - standardiser.centre[j]) * standardiser.scale[j];
    if (!reading.sparse && ties.grid[j] == 0 && ties.listed(j) == 0) continue;
    columns_.push_back(j);
    listed_.push_back(ties.listed(j));
  }
  absent_.setZero(length(columns_));
  for (Index j = 0; reading.sparse && j < absent_.size(); ++j) {
    absent_[j] = ties_.variance(j, reading.background[j]);
  }
  precisions_.resize(length(columns_), components);
  absent_distances_.resize(components);
}

void Blur::prepare(Index k, const factor::Parameters& component,
                   const factor::Posterior& posterior) {
  const Vector all = component.noise_precision() - posterior.regression().rowwise().squaredNorm();
  precisions_.col(k) = all(columns_).cwiseMax(0.0);
  absent_distances_[k] = absent_.dot(precisions_.col(k));
}

void Blur::read(const RowLanes& rows, BlurredRows& blurred) const {
  if (rows.background) {
    for (Index i = 0; i < rows.size; ++i) {
      const SparseRow& row = rows.entries[i];
      blurred.changes[i].resize(row.size);
      for (Index e = 0; e < row.size; ++e) {
        const Index j = row.columns[e];
        blurred.changes[i][e] = ties_.variance(j, row.values[e]) - absent_[j];
      }
    }
    return;
  }
  blurred.variances.resize(kLanes, length(columns_));
  for (Index c = 0; c < length(columns_); ++c) {
    const Index j = columns_[c];
    const double* __restrict cells = rows.cells.col(j).data();
    double* __restrict variances = blurred.variances.col(c).data();
    const double grid = ties_.grid[j];
    for (Index i = 0; i < kLanes; ++i) variances[i] = std::isnan(cells[i]) ? 0 : grid;
    for (Index a = 0; a < listed_[c]; ++a) {
      const double value = ties_.values(a, j), total = grid + ties_.extra(a, j);
      for (Index i = 0; i < kLanes; ++i) variances[i] = cells[i] == value ? total : variances[i];
    }
  }
}

Lane Blur::distances(Index k, const RowLanes& rows, const BlurredRows& blurred) const {
  const auto precisions = precisions_.col(k);
  Lane total = Lane::Constant(absent_distances_[k]);
  for (Index c = 0; !rows.background && c < precisions.size(); ++c) {
    total += precisions[c] * blurred.variances.col(c).array();
  }
  for (Index i = 0; rows.background && i < rows.size; ++i) {
    const SparseRow& row = rows.entries[i];
    double change = 0;
    for (Index e = 0; e < row.size; ++e)
      change += blurred.changes[i][e] * precisions[row.columns[e]];
    total[i] += change;
  }
  return total;
}

void Blur::add(const RowLanes& rows, const BlurredRows& blurred, const Lane& w, Vector& sum) const {
  if (sum.size() == 0) sum.setZero(length(columns_));
  if (!rows.background) return add_inner_products(sum, blurred.variances, w.matrix());
  for (Index i = 0; i < rows.size; ++i) {
    const SparseRow& row = rows.entries[i];
    for (Index e = 0; w[i] > 0 && e < row.size; ++e) {
      sum[row.columns[e]] += w[i] * blurred.changes[i][e];
    }
  }
}

void Blur::finish(Vector& sum, const factor::Posterior& posterior,
                  factor::Statistics& statistics) const {
  if (statistics.weight == 0) return;
  Vector total = Vector::Zero(ties_.grid.size());
  total(columns_) = (sum + statistics.second(0, 0) * absent_).cwiseMax(0.0);
  const Matrix regression = posterior.regression(), weighted = total.asDiagonal() * regression;
  const Index q = regression.cols();
  statistics.squares += total;
  statistics.cross.rightCols(q) += weighted;
  add_inner_products(statistics.second.bottomRightCorner(q, q), regression, weighted);
  sum = std::move(total);
}

}  // namespace loadstone::emission
