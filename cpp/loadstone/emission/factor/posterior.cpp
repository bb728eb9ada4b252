#include "loadstone/emission/factor/posterior.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone::factor {
namespace {

constexpr int kSweepPackets = simd::kManyRegisters ? 3 : 2;
constexpr int kSweepFactors = simd::kManyRegisters ? 8 : 5;

// One sweep over the first p features, for `Factors` factors from `first` on. With Squares it also
// gives |u|^2.
template <int Factors, bool Squares, bool Holes>
EIGEN_DONT_INLINE void sweep(const RowLanes& rows, const Matrix& coefficients, Index first, Index p,
                             Inference& inference) {
  using simd::kWidth;
  using simd::Packet;
  const Index stride = coefficients.rows();
  for (Index lane = 0; lane < rows.size; lane += kSweepPackets * kWidth) {
    Packet sums[Factors + 1][kSweepPackets];
    LOADSTONE_UNROLL for (int k = 0; k <= Factors; ++k) {
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) sums[k][i] = simd::broadcast(0);
    }
    const double *cell = rows.cells.data() + lane, *feature = coefficients.data();
    for (Index j = 0; j < p; ++j, cell += kLanes, feature += stride) {
      Packet deviation[kSweepPackets];
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
        deviation[i] = simd::add(simd::load(cell + i * kWidth), simd::broadcast(feature[1]));
        if (Holes) deviation[i] = simd::zero_if_nan(deviation[i]);
      }
      LOADSTONE_UNROLL for (int k = 0; k < Factors; ++k) {
        const Packet weight = simd::broadcast(feature[2 + first + k]);
        LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
          sums[k][i] = simd::multiply_add(deviation[i], weight, sums[k][i]);
        }
      }
      LOADSTONE_UNROLL for (int i = 0; i < (Squares ? kSweepPackets : 0); ++i) {
        const Packet u = simd::multiply(deviation[i], simd::broadcast(feature[0]));
        sums[Factors][i] = simd::multiply_add(u, u, sums[Factors][i]);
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

template <bool Holes>
void sweep_all(const RowLanes& rows, const Matrix& coefficients, const Indices& reach,
               Inference& inference) {
  const Index q = inference.whitened.cols(), p = coefficients.cols();
  if (q == 0) sweep<0, true, Holes>(rows, coefficients, 0, p, inference);
  for (Index first = 0, count; first < q; first += count) {
    count = simd::even_piece(q - first, kSweepFactors);
    simd::with_size<kSweepFactors>(count, [&](auto factors) {
      constexpr int kFactors = decltype(factors)::value;
      if (first + count == q)
        return sweep<kFactors, true, Holes>(rows, coefficients, first, p, inference);
      sweep<kFactors, false, Holes>(rows, coefficients, first, reach[first + count - 1], inference);
    });
  }
}

}  // namespace

Posterior::Posterior(const Parameters& parameters, const Vector& centre) {
  const Index p = parameters.features(), q = parameters.factors();
  const auto noise = parameters.noise_variance.array();
  Vector scale = noise.sqrt().inverse();
  log_noise_ = noise.log();
  features_ = p;
  for (Index j = 0; j < p; ++j) {
    if (noise[j] > 0) continue;
    scale[j] = log_noise_[j] = 0;
    --features_;
  }
  const Matrix scaled = scale.asDiagonal() * parameters.loadings;
  const Cholesky precision(Matrix::Identity(q, q) + inner_products(scaled, scaled));
  whitener_ = precision.whitener();
  log_determinant_ = log_noise_.sum() + precision.log_determinant();

  Matrix columns = Matrix::Zero(p, q + 2);
  columns.col(0) = scale;
  columns.col(1) = centre - parameters.mean;
  add_product(columns.rightCols(q), scaled, whitener_);
  columns.rightCols(q).array().colwise() *= scale.array();
  for (Index k = 0; k < q; ++k) {
    Index end = p;
    while (end > (k > 0 ? reach_.back() : 0) && columns(end - 1, k + 2) == 0) --end;
    reach_.push_back(end);
  }
  coefficients_.resize(q + 2, p);
  transpose(coefficients_, columns);
}

void Posterior::infer(const RowLanes& rows, Inference& inference) const {
  const Index q = whitener_.rows();
  if (inference.whitened.cols() != q || rows.size < kLanes) {
    inference.whitened.setZero(kLanes, q);
    inference.distance.setZero();
  }
  inference.has_holes = rows.has_holes;
  if (rows.background) {
    sweep_entries(rows, inference);
  } else {
    (rows.has_holes ? sweep_all<true> : sweep_all<false>)(rows, coefficients_, reach_, inference);
  }
  if (rows.has_holes) {
    condition_on_patterns(rows, inference);
  } else {
    inference.features.setConstant(features_);
    inference.log_determinant.setConstant(log_determinant_);
  }
  for (Index k = 0; k < q; ++k) inference.distance -= inference.whitened.col(k).array().square();
  inference.distance = inference.distance.max(0.0);  // which keeps a NaN
  if (rows.has_holes) solve_upper(inference.precision_factor, inference.whitened);
}

void Posterior::factor_means(const Inference& inference, MatrixRef means) const {
  auto target = means.leftCols(whitener_.rows());
  target.setZero();
  add_product(target, inference.whitened, whitener_.transpose());
}

Matrix Posterior::factor_covariance() const { return product(whitener_, whitener_.transpose()); }

}  // namespace loadstone::factor
