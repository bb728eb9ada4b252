#include "loadstone/factor/posterior.hpp"

#include "loadstone/linalg/decompositions.hpp"
#include "loadstone/linalg/products.hpp"
#include "loadstone/linalg/simd.hpp"

namespace loadstone::factor {
namespace {

constexpr int kSweepPackets = simd::kManyRegisters ? 3 : 2;
constexpr int kSweepFactors = simd::kManyRegisters ? 8 : 5;

// One sweep for `Factors` factors from `first` on. With Squares it also gives |u|^2.
template <int Factors, bool Squares>
EIGEN_DONT_INLINE void sweep(const Lanes& cells, const Matrix& coefficients, Index first,
                             Inference& inference) {
  using simd::kWidth;
  using simd::Packet;
  const Index stride = coefficients.rows(), p = coefficients.cols();
  for (Index lane = 0; lane < kLanes; lane += kSweepPackets * kWidth) {
    Packet sums[Factors + 1][kSweepPackets];
    LOADSTONE_UNROLL for (int k = 0; k <= Factors; ++k) {
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) sums[k][i] = simd::broadcast(0);
    }
    const double *cell = cells.data() + lane, *feature = coefficients.data();
    for (Index j = 0; j < p; ++j, cell += kLanes, feature += stride) {
      Packet u[kSweepPackets];
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
        u[i] = simd::multiply_add(simd::load(cell + i * kWidth), simd::broadcast(feature[0]),
                                  simd::broadcast(feature[1]));
        if (Squares) sums[Factors][i] = simd::multiply_add(u[i], u[i], sums[Factors][i]);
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

void RowLanes::check_finite() const {
  for (Index j = 0; j < cells.cols(); ++j) {
    if (!cells.col(j).allFinite()) throw NotFinite(j);
  }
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
  coefficients_.resize(q + 2, p);
  transpose(coefficients_, columns);
}

void Posterior::infer(const RowLanes& rows, Inference& inference) const {
  const Index q = whitener_.rows();
  inference.whitened.resize(kLanes, q);
  if (q == 0) sweep<0, true>(rows.cells, coefficients_, 0, inference);
  for (Index first = 0, count; first < q; first += count) {
    count = simd::even_piece(q - first, kSweepFactors);
    simd::with_size<kSweepFactors>(count, [&](auto factors) {
      constexpr int kFactors = decltype(factors)::value;
      (first == 0 ? sweep<kFactors, true> : sweep<kFactors, false>)(rows.cells, coefficients_,
                                                                    first, inference);
    });
  }
  for (Index k = 0; k < q; ++k) inference.distance -= inference.whitened.col(k).array().square();
}

void Posterior::factor_means(const Inference& inference, MatrixRef means) const {
  auto target = means.leftCols(whitener_.rows());
  target.setZero();
  add_product(target, inference.whitened, whitener_.transpose());
}

Matrix Posterior::factor_covariance() const { return product(whitener_, whitener_.transpose()); }

}  // namespace loadstone::factor
