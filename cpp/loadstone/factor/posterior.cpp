#include "loadstone/factor/posterior.hpp"

#include "loadstone/linalg/decompositions.hpp"
#include "loadstone/linalg/products.hpp"
#include "loadstone/linalg/simd.hpp"

namespace loadstone::factor {
namespace {

constexpr int kSweepPackets = simd::kManyRegisters ? 3 : 2;
constexpr int kSweepFactors = simd::kManyRegisters ? 8 : 5;

// One sweep for `Factors` factors from `first` on. The first forms u, and also gives |u|^2. Later
// ones take the cells as they are, with coefficients that hold the scale.
template <int Factors, bool Squares>
EIGEN_DONT_INLINE void sweep(const RowLanes& rows, const Matrix& coefficients, Index first,
                             const Vector& offsets, Inference& inference) {
  using simd::kWidth;
  using simd::Packet;
  const Index stride = coefficients.rows(), p = coefficients.cols();
  for (Index lane = 0; lane < rows.size; lane += kSweepPackets * kWidth) {
    Packet sums[Factors + 1][kSweepPackets];
    LOADSTONE_UNROLL for (int k = 0; k <= Factors; ++k) {
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
        sums[k][i] = simd::broadcast(Squares || k == Factors ? 0 : offsets[first + k]);
      }
    }
    const double *cell = rows.cells.data() + lane, *feature = coefficients.data();
    for (Index j = 0; j < p; ++j, cell += kLanes, feature += stride) {
      Packet u[kSweepPackets];
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
        u[i] = simd::load(cell + i * kWidth);
        if (!Squares) continue;
        u[i] = simd::multiply_add(u[i], simd::broadcast(feature[0]), simd::broadcast(feature[1]));
        sums[Factors][i] = simd::multiply_add(u[i], u[i], sums[Factors][i]);
      }
      LOADSTONE_UNROLL for (int k = 0; k < Factors; ++k) {
        const Packet weight = simd::broadcast(feature[2 + first + k]);
        LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
          sums[k][i] = simd::multiply_add(u[i], weight, sums[k][i]);
        }
      }
    }
    LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
      if (Squares) simd::store(&inference.distance[lane + i * kWidth], sums[Factors][i]);
      LOADSTONE_UNROLL for (int k = 0; k < Factors; ++k) {
        simd::store(&inference.whitened(lane + i * kWidth, first + k), sums[k][i]);
      }
    }
  }
}

}  // namespace

void RowLanes::read(const Table& table, Rows rows, const Standardiser& standardiser) {
  size = rows.size;
  cells.resize(kLanes, table.columns);
  if (size < kLanes) cells.setZero();
  read_lanes(table, rows, {0, table.columns}, standardiser, cells.topRows(size));
}

void RowLanes::read_both_ways(const Table& table, Rows rows, const Standardiser& standardiser) {
  by_row.resize(table.columns, kLanes);
  if (!table.stored_by_rows()) {
    read(table, rows, standardiser);
    return transpose(by_row, cells);
  }
  size = rows.size;
  cells.resize(kLanes, table.columns);
  read_block(table, rows, {0, table.columns}, standardiser, by_row.leftCols(size));
  by_row.rightCols(kLanes - size).setZero();
  transpose(cells, by_row);
}

void RowLanes::require_finite(const Lane& results) const {
  if (std::isfinite(results.head(size).sum())) return;
  for (Index j = 0; j < cells.cols(); ++j) {
    if (!cells.col(j).allFinite()) throw NotFinite(j);
  }
  Index largest;
  cells.cwiseAbs().colwise().maxCoeff().maxCoeff(&largest);
  throw NotFinite(largest);
}

Posterior::Posterior(const Parameters& parameters, const Vector& centre) {
  const Index p = parameters.features(), q = parameters.factors();
  const auto noise = parameters.noise_variance.array();
  Eigen::ArrayXd scale = noise.sqrt().inverse(), logs = noise.log();
  features_ = p;
  for (Index j = 0; j < p; ++j) {
    if (noise[j] > 0) continue;
    scale[j] = logs[j] = 0;
    --features_;
  }
  const Matrix scaled = scale.matrix().asDiagonal() * parameters.loadings;
  const Cholesky precision(Matrix::Identity(q, q) + inner_products(scaled, scaled));
  whitener_ = precision.whitener();
  log_determinant_ = logs.sum() + precision.log_determinant();

  Matrix columns = Matrix::Zero(p, q + 2);
  columns.col(0) = scale;
  columns.col(1) = (centre - parameters.mean).array() * scale;
  add_product(columns.rightCols(q), scaled, whitener_);
  offsets_ = inner_products(columns.rightCols(q), columns.col(1));
  columns.rightCols(q - simd::even_piece(q, kSweepFactors)).array().colwise() *= scale;
  coefficients_.resize(q + 2, p);
  transpose(coefficients_, columns);
}

void Posterior::infer(const RowLanes& rows, Inference& inference) const {
  const Index q = whitener_.rows();
  if (inference.whitened.cols() != q) inference.whitened.setZero(kLanes, q);
  inference.features.setConstant(features_);
  inference.log_determinant.setConstant(log_determinant_);
  if (q == 0) sweep<0, true>(rows, coefficients_, 0, offsets_, inference);
  for (Index first = 0, count; first < q; first += count) {
    count = simd::even_piece(q - first, kSweepFactors);
    simd::with_size<kSweepFactors>(count, [&](auto factors) {
      constexpr int kFactors = decltype(factors)::value;
      (first == 0 ? sweep<kFactors, true> : sweep<kFactors, false>)(rows, coefficients_, first,
                                                                    offsets_, inference);
    });
  }
  for (Index k = 0; k < q; ++k) inference.distance -= inference.whitened.col(k).array().square();
  inference.distance = inference.distance.max(0.0);  // which keeps a NaN
}

void Posterior::factor_means(const Inference& inference, MatrixRef means) const {
  auto target = means.leftCols(whitener_.rows());
  target.setZero();
  add_product(target, inference.whitened, whitener_.transpose());
}

Matrix Posterior::factor_covariance() const { return product(whitener_, whitener_.transpose()); }

}  // namespace loadstone::factor
