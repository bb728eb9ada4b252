#include "loadstone/factor/statistics.hpp"

#include "loadstone/linalg/decompositions.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone::factor {

namespace {

// Gathers the rows that count. The cost grows with their number.
void add_by_rows(Statistics& statistics, const RowLanes& rows, const Vector& offset,
                 const Inference& inference, const Lane& w, Statistics::Scratch& scratch) {
  const Index p = offset.size(), q = inference.whitened.cols();
  scratch.deviations.resize(p, kLanes);
  scratch.factors.resize(q + 1, kLanes);
  scratch.weighted.resize(q + 1, kLanes);
  Index used = 0;
  for (Index i = 0; i < rows.size; ++i) {
    if (!(w[i] > 0)) continue;
    const double* __restrict row = rows.by_row.col(i).data();
    const double* __restrict mean = offset.data();
    double* __restrict deviation = scratch.deviations.col(used).data();
    double* __restrict square = statistics.squares.data();
    const double weight = w[i];
    for (Index j = 0; j < p; ++j) {
      deviation[j] = row[j] - mean[j];
      square[j] += weight * deviation[j] * deviation[j];
    }
    scratch.factors(0, used) = 1;
    scratch.factors.col(used).tail(q) = inference.whitened.row(i);
    scratch.weighted.col(used) = weight * scratch.factors.col(used);
    ++used;
  }
  add_product(statistics.cross, scratch.deviations.leftCols(used), scratch.weighted.transpose());
  add_product(statistics.second, scratch.factors.leftCols(used), scratch.weighted.transpose());
}

// Takes all lanes at once, which is quicker for short rows.
void add_by_lanes(Statistics& statistics, const RowLanes& rows, const Vector& offset,
                  const Inference& inference, const Lane& w, Statistics::Scratch& scratch) {
  const Index p = offset.size(), q = inference.whitened.cols();
  scratch.deviations.resize(kLanes, p);
  scratch.factors.resize(kLanes, q + 1);
  scratch.weighted.resize(kLanes, q + 1);
  const auto lane = [](Matrix& matrix, Index j) { return Eigen::Map<Lane>(matrix.col(j).data()); };
  for (Index j = 0; j < p; ++j) {
    lane(scratch.deviations, j) = rows.cells.col(j).array() - offset[j];
    statistics.squares[j] += (w * lane(scratch.deviations, j).square()).sum();
  }
  lane(scratch.factors, 0).setOnes();
  for (Index k = 0; k < q; ++k) lane(scratch.factors, k + 1) = inference.whitened.col(k).array();
  for (Index k = 0; k <= q; ++k) lane(scratch.weighted, k) = w * lane(scratch.factors, k);
  add_inner_products(statistics.cross, scratch.deviations, scratch.weighted);
  add_inner_products(statistics.second, scratch.factors, scratch.weighted);
}

}  // namespace

void Statistics::add(const RowLanes& rows, const Vector& offset, const Inference& inference,
                     const Lane& r, const Lane& w, Scratch& scratch) {
  const Index p = offset.size(), q = inference.whitened.cols();
  if (cross.size() == 0) {
    cross.setZero(p, q + 1);
    second.setZero(q + 1, q + 1);
    squares.setZero(p);
  }
  const Index sums = (p + q + 1) * (q + 2), used = (w > 0).count();
  const bool by_lanes = 6 * sums < 200 + used * (50 + sums / 6);
  (by_lanes ? add_by_lanes : add_by_rows)(*this, rows, offset, inference, w, scratch);
  second.diagonal().tail(q).array() += r.sum();
  weight += r.sum();
}

void Statistics::operator+=(const Statistics& other) {
  if (other.weight == 0) return;
  if (weight == 0) {
    *this = other;
    return;
  }
  weight += other.weight;
  cross += other.cross;
  second += other.second;
  squares += other.squares;
}

Regression regress(const Parameters& parameters, const Statistics& statistics) {
  // With sum(w E[z z']) = C C', the columns of cross C'^-1 are the regression on orthonormal
  // variables: first the constant, then the centred factors.
  const Index q = parameters.factors();
  const Matrix orthonormal = product(statistics.cross, Cholesky(statistics.second).whitener());
  Regression regression;
  regression.mean = parameters.mean + orthonormal.col(0) / std::sqrt(statistics.second(0, 0));
  regression.loadings = orthonormal.rightCols(q) / std::sqrt(statistics.weight);
  regression.scatter = (statistics.squares - orthonormal.col(0).cwiseAbs2()).cwiseMax(0.0);
  regression.residual = regression.scatter;
  for (Index k = 1; k <= q; ++k) regression.residual -= orthonormal.col(k).cwiseAbs2();
  regression.residual = regression.residual.cwiseMax(0.0);
  regression.counts.setConstant(parameters.features(), statistics.weight);
  return regression;
}

}  // namespace loadstone::factor
