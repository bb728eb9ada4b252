// The part of the posterior that deals with holes.

#include "loadstone/emission/factor/posterior.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone::factor {
namespace {

constexpr Index kTileColumns = std::max<Index>(4, simd::kWidth);
constexpr int kTilePackets = 3;
// A pivot of P this small has lost that many digits to the subtraction.
constexpr double kSmallestDowndatedPivot = 1e-4;

// sums[row.., column..] = the sum of v v' over the listed columns v of `directions`.
template <int Packets>
EIGEN_ALWAYS_INLINE void outer_tile(const Matrix& directions, const Pattern& pattern, Index row,
                                    Index column, Matrix& sums) {
  simd::Packet tile[kTileColumns][Packets];
  LOADSTONE_UNROLL for (int k = 0; k < kTileColumns; ++k) {
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) tile[k][i] = simd::broadcast(0);
  }
  for (Index j : pattern) {
    const double* direction = directions.col(j).data();
    simd::Packet left[Packets];
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) left[i] =
        simd::load(direction + row + i * simd::kWidth);
    LOADSTONE_UNROLL for (int k = 0; k < kTileColumns; ++k) {
      const simd::Packet right = simd::broadcast(direction[column + k]);
      LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) tile[k][i] =
          simd::multiply_add(left[i], right, tile[k][i]);
    }
  }
  LOADSTONE_UNROLL for (int k = 0; k < kTileColumns; ++k) {
    LOADSTONE_UNROLL for (int i = 0; i < Packets; ++i) {
      simd::store(&sums(row + i * simd::kWidth, column + k), tile[k][i]);
    }
  }
}

// The same for the first columns of the upper triangle together, whose tiles alone are too small to
// keep the arithmetic busy. It also returns the sum of the listed tallies.
template <int Columns>
EIGEN_DONT_INLINE Eigen::Array2d leading_tiles(const Matrix& directions,
                                               const Eigen::Array2Xd& tallies,
                                               const Pattern& pattern, Matrix& sums) {
  constexpr int kColumns = Columns, kPackets = divide_up(kColumns, simd::kWidth);
  const auto needed = [](int k, int i) { return i * simd::kWidth <= k; };
  simd::Packet tile[kColumns][kPackets];
  LOADSTONE_UNROLL for (int k = 0; k < kColumns; ++k) {
    LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) tile[k][i] = simd::broadcast(0);
  }
  Eigen::Array2d tally = Eigen::Array2d::Zero();
  for (Index j : pattern) {
    const double* direction = directions.col(j).data();
    tally += tallies.col(j);
    LOADSTONE_UNROLL for (int k = 0; k < kColumns; ++k) {
      const simd::Packet right = simd::broadcast(direction[k]);
      LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
        if (needed(k, i))
          tile[k][i] =
              simd::multiply_add(simd::load(direction + i * simd::kWidth), right, tile[k][i]);
      }
    }
  }
  LOADSTONE_UNROLL for (int k = 0; k < kColumns; ++k) {
    LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
      if (needed(k, i)) simd::store(&sums(i * simd::kWidth, k), tile[k][i]);
    }
  }
  return tally;
}

// The upper triangle for q factors, and the tallies.
Eigen::Array2d sum_over_pattern(const Matrix& directions, const Eigen::Array2Xd& tallies,
                                const Pattern& pattern, Index q, Matrix& sums) {
  for (Index column = 2 * kTileColumns; column < sums.cols(); column += kTileColumns) {
    const Index packets = (column + kTileColumns) / simd::kWidth;
    for (Index first = 0, count; first < packets; first += count) {
      count = simd::even_piece(packets - first, kTilePackets);
      simd::with_size<kTilePackets>(count, [&](auto size) {
        outer_tile<decltype(size)::value>(directions, pattern, first * simd::kWidth, column, sums);
      });
    }
  }
  Eigen::Array2d tally;
  simd::with_size<2 * kTileColumns>(q, [&](auto columns) {
    tally = leading_tiles<decltype(columns)::value>(directions, tallies, pattern, sums);
  });
  return tally;
}

}  // namespace

void Inference::whitened_covariance(Lanes& covariance) const {
  const Index q = whitened.cols();
  if (has_holes) {
    covariance = precision_factor;
    return invert(covariance, q);
  }
  covariance.setZero(kLanes, packed_size(q));
  for (Index k = 0; k < q; ++k) covariance.col(packed(k, k)).setOnes();
}

void Posterior::prepare_for_holes() const {
  const Index q = whitener_.rows(), p = coefficients_.cols();
  directions_.setZero(kTileColumns * divide_up(std::max<Index>(q, 1), kTileColumns), p);
  tallies_.setZero(2, p);
  for (Index j = 0; j < p; ++j) {
    if (coefficients_(0, j) == 0) continue;
    directions_.col(j).head(q) = coefficients_.col(j).tail(q) / coefficients_(0, j);
    tallies_.col(j) << 1, log_noise_[j];
  }
  prior_precision_ = inner_products(whitener_, whitener_);
}

void Posterior::form_precisions(const RowLanes& rows, const Lane& from_observed,
                                Inference& inference) const {
  const Index q = whitener_.rows();
  const double log_precision = log_determinant_ - log_noise_.sum();
  Lanes& precisions = inference.precision_factor;
  precisions.resize(kLanes, packed_size(q));
  Matrix sums(directions_.rows(), directions_.rows());
  const Pattern none;
  Pattern observed;
  for (Index i = 0; i < kLanes; ++i) {
    if (i > 0 && (i < rows.size ? rows.repeats[i] : i > rows.size)) {
      precisions.row(i) = precisions.row(i - 1);
      inference.features[i] = inference.features[i - 1];
      inference.log_determinant[i] = inference.log_determinant[i - 1];
      continue;
    }
    const bool relist = i < rows.size && from_observed[i] > 0;
    if (relist) observed.list_observed(rows.patterns[i], coefficients_.cols());
    const Pattern& pattern = relist ? observed : i < rows.size ? rows.patterns[i] : none;
    const Eigen::Array2d tally = sum_over_pattern(directions_, tallies_, pattern, q, sums);

    double* target = precisions.data() + i;
    if (pattern.lists_observed) {
      for (Index a = 0; a < q; ++a) {
        for (Index b = 0; b <= a; ++b, target += kLanes)
          *target = prior_precision_(b, a) + sums(b, a);
      }
    } else {
      for (Index a = 0; a < q; ++a, target += kLanes) {
        for (Index b = 0; b < a; ++b, target += kLanes) *target = -sums(b, a);
        *target = 1 - sums(a, a);
      }
    }
    inference.features[i] = pattern.lists_observed ? tally[0] : features_ - tally[0];
    inference.log_determinant[i] =
        pattern.lists_observed ? log_precision + tally[1] : log_determinant_ - tally[1];
  }
  factorise(precisions, q);
}

void Posterior::condition_on_patterns(const RowLanes& rows, Inference& inference) const {
  std::call_once(prepared_, [this] { prepare_for_holes(); });
  const Index q = whitener_.rows();
  const Lanes& factor = inference.precision_factor;
  form_precisions(rows, Lane::Zero(), inference);

  Lane reciprocal = Lane::Zero();
  for (Index k = 0; k < q; ++k) reciprocal = reciprocal.max(factor.col(packed(k, k)).array());
  Lane cancelled = reciprocal.square() * kSmallestDowndatedPivot - 1;
  for (Index i = 0; i < kLanes; ++i) {
    if (i >= rows.size || rows.patterns[i].lists_observed) cancelled[i] = 0;
  }
  if (cancelled.maxCoeff() > 0) form_precisions(rows, cancelled, inference);

  inference.log_determinant += loadstone::log_determinant(factor, q);
  solve_lower(factor, inference.whitened);
}

Matrix Posterior::factor_covariances(const Inference& inference) const {
  const Index q = whitener_.rows();
  Lanes covariance;
  inference.whitened_covariance(covariance);
  Matrix result(kLanes, q * q), unpacked(q, q);
  for (Index i = 0; i < kLanes; ++i) {
    for (Index a = 0; a < q; ++a) {
      for (Index b = 0; b <= a; ++b) unpacked(a, b) = unpacked(b, a) = covariance(i, packed(a, b));
    }
    result.row(i) = product(whitener_, product(unpacked, whitener_.transpose())).reshaped();
  }
  return result;
}

}  // namespace loadstone::factor
