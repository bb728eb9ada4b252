#include "loadstone/emission/factor/posterior.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone::factor {
namespace {

constexpr int kSweepPackets = simd::kManyRegisters ? 3 : 2;
constexpr int kSweepFactors = simd::kManyRegisters ? 8 : 5;

// With fewer features, floats would gain little.
constexpr Index kFewestForFloats = 32;
// The most that the mean of variance / noise may be, if floats are to take a difference of squares,
// and if they are only to round the cells.
constexpr double kMostCancelled = 16, kMostRounded = 1e3;

// One sweep over the first `words` features, or pairs of them, for `Factors` factors from `first`
// on. With Squares it also gives |u|^2.
template <int Factors, bool Squares, bool Holes, class T>
EIGEN_DONT_INLINE void sweep(const T* cells, Index size, const MatrixOf<T>& coefficients,
                             Index first, Index words, Inference& inference) {
  using simd::kWidth;
  using Packet = simd::PacketOf<T>;
  constexpr Index kWord = sizeof(double) / sizeof(T);
  const Index stride = coefficients.rows();
  for (Index lane = 0; lane < size; lane += kSweepPackets * kWidth) {
    Packet sums[Factors + 1][kSweepPackets];
    LOADSTONE_UNROLL for (int k = 0; k <= Factors; ++k) {
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) sums[k][i] = simd::broadcast<T>(0);
    }
    const T *cell = cells + kWord * lane, *feature = coefficients.data();
    for (Index j = 0; j < words; ++j, cell += kWord * kLanes, feature += stride) {
      const auto coefficient = [&](Index k) { return simd::broadcast_word(feature + kWord * k); };
      Packet deviation[kSweepPackets];
      LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
        deviation[i] = simd::add(simd::load(cell + i * kWord * kWidth), coefficient(1));
        if (Holes) deviation[i] = simd::zero_if_nan(deviation[i]);
      }
      LOADSTONE_UNROLL for (int k = 0; k < Factors; ++k) {
        const Packet weight = coefficient(2 + first + k);
        LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
          sums[k][i] = simd::multiply_add(deviation[i], weight, sums[k][i]);
        }
      }
      LOADSTONE_UNROLL for (int i = 0; i < (Squares ? kSweepPackets : 0); ++i) {
        const Packet u = simd::multiply(deviation[i], coefficient(0));
        sums[Factors][i] = simd::multiply_add(u, u, sums[Factors][i]);
      }
    }
    LOADSTONE_UNROLL for (int i = 0; i < kSweepPackets; ++i) {
      if (Squares) simd::store_words<T>(&inference.distance[lane + i * kWidth], sums[Factors][i]);
      LOADSTONE_UNROLL for (int k = 0; k < Factors; ++k) {
        simd::store_words<T>(&inference.whitened(lane + i * kWidth, first + k), sums[k][i]);
      }
    }
  }
}

template <bool Holes, class T>
void sweep_all(const T* cells, Index size, const MatrixOf<T>& coefficients, const Indices& reach,
               Inference& inference) {
  const Index q = inference.whitened.cols(), words = coefficients.cols();
  if (q == 0) sweep<0, true, Holes>(cells, size, coefficients, 0, words, inference);
  for (Index first = 0, count; first < q; first += count) {
    count = simd::even_piece(q - first, kSweepFactors);
    simd::with_size<kSweepFactors>(count, [&](auto factors) {
      constexpr int kFactors = decltype(factors)::value;
      if (first + count == q)
        return sweep<kFactors, true, Holes>(cells, size, coefficients, first, words, inference);
      sweep<kFactors, false, Holes>(cells, size, coefficients, first, reach[first + count - 1],
                                    inference);
    });
  }
}

// `columns` are the coefficients, transposed.
Indices reach_of(const Matrix& columns) {
  Indices reach;
  for (Index k = 0; k + 2 < columns.cols(); ++k) {
    Index end = columns.rows();
    while (end > (k > 0 ? reach.back() : 0) && columns(end - 1, k + 2) == 0) --end;
    reach.push_back(end);
  }
  return reach;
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
  reach_ = reach_of(columns);
  coefficients_.resize(q + 2, p);
  transpose(coefficients_, columns);
}

bool Posterior::prepare_floats(const Parameters& parameters) {
  const Index p = parameters.features(), q = parameters.factors(), pairs = divide_up(p, 2);
  if (!simd::kHasPairs || p < kFewestForFloats) return false;
  Matrix columns = Matrix::Zero(2 * pairs, q + 2);
  transpose(columns.topRows(p), coefficients_);
  const Vector variance = parameters.variance();
  Vector precisions = parameters.noise_precision();
  if (precisions.dot(variance) > kMostCancelled * features_) {
    if (q < p) return false;
    const Vector is_constant = (precisions.array() == 0).cast<double>();
    Matrix covariance = product(parameters.loadings, parameters.loadings.transpose());
    covariance.diagonal() = variance + is_constant;
    columns.topRightCorner(p, p) =
        (1 - is_constant.array()).matrix().asDiagonal() * Cholesky(covariance).whitener();
    columns.col(0).setZero();
    precisions = columns.topRightCorner(p, p).rowwise().squaredNorm();
    floats_.are_whitened_cells = true;
  }
  const Vector squares = variance + columns.col(1).head(p).cwiseAbs2();
  // Beyond these, products would leave the range of floats.
  const bool is_in_range = precisions.maxCoeff() < 1e30 && squares.maxCoeff() < 1e30;
  if (!is_in_range || precisions.dot(squares) > kMostRounded * features_) return false;
  keep_floats(columns);
  return true;
}

void Posterior::prepare_rough_floats(const Parameters& parameters) {
  const Index p = parameters.features();
  Matrix columns = Matrix::Zero(2 * divide_up(p, 2), coefficients_.rows());
  transpose(columns.topRows(p), coefficients_);
  const Vector precisions = columns.col(0).head(p).cwiseAbs2(), variance = parameters.variance();
  const double gaps = precisions.dot(columns.col(1).head(p).cwiseAbs2());
  // Floats keep seven digits of the first sum, and of the root of the second.
  if (simd::kHasPairs && precisions.dot(variance) < 3e6 && gaps < 1e11 &&
      precisions.maxCoeff() < RowLanes::kLargestPaired && variance.maxCoeff() < 1e20) {
    keep_floats(columns);
  }
}

// They have an even number of rows.
void Posterior::keep_floats(const Matrix& columns) {
  floats_.coefficients.resize(2 * columns.cols(), columns.rows() / 2);
  transpose_pairs(floats_.coefficients, MatrixOf<float>(columns.cast<float>()));
  floats_.reach = reach_of(columns);
  for (Index& end : floats_.reach) end = divide_up(end, 2);
}

void Posterior::prefetch(const RowLanes& rows, const Inference& inference) const {
  const auto fetch = [](const auto& array) {
    constexpr Index kLine = 64 / sizeof(*array.data());
    const Index size = std::min<Index>(array.size(), 128 * kLine);
    for (Index i = 0; i < size; i += kLine) simd::prefetch(array.data() + i);
  };
  rows.has_pairs&& floats_.coefficients.size() > 0 ? fetch(floats_.coefficients)
                                                   : fetch(coefficients_);
  fetch(inference.whitened);
  fetch(inference.distance), fetch(inference.features), fetch(inference.log_determinant);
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
  } else if (rows.has_pairs && floats_.coefficients.size() > 0) {
    if constexpr (simd::kHasPairs) {
      sweep_all<false>(rows.pairs.data(), rows.size, floats_.coefficients, floats_.reach,
                       inference);
    }
  } else {
    const auto sweep = rows.has_holes ? sweep_all<true, double> : sweep_all<false, double>;
    sweep(rows.cells.data(), rows.size, coefficients_, reach_, inference);
  }
  if (rows.has_holes) {
    condition_on_patterns(rows, inference);
  } else {
    inference.features.setConstant(features_);
    inference.log_determinant.setConstant(log_determinant_);
  }
  Lane squares = Lane::Zero();
  for (Index k = 0; k < q; ++k) squares += inference.whitened.col(k).array().square();
  if (rows.has_pairs && floats_.are_whitened_cells) {
    inference.distance += squares;
  } else {
    inference.distance = (inference.distance - squares).max(0.0);  // which keeps a NaN
  }
  if (rows.has_holes) solve_upper(inference.precision_factor, inference.whitened);
}

void Posterior::factor_means(const Inference& inference, MatrixRef means) const {
  const Index q = whitener_.rows();
  means.leftCols(q).setZero();
  // The whitener is upper triangular.
  for (Index index = 0; index < divide_up(q, 16); ++index) {
    const auto [first, size] = piece(index, 16, q);
    add_product(means.middleCols(first, size), inference.whitened.rightCols(q - first),
                whitener_.block(first, first, size, q - first).transpose());
  }
}

Matrix Posterior::factor_covariance() const { return product(whitener_, whitener_.transpose()); }

}  // namespace loadstone::factor
