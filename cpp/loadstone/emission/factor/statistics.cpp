#include "loadstone/emission/factor/statistics.hpp"

#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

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
      const double gap = row[j] - mean[j];
      deviation[j] = std::isnan(gap) ? 0 : gap;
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

void add_second_alone(Statistics& statistics, const Inference& inference, const Lane& w,
                      Statistics::Scratch& scratch) {
  const Index q = inference.whitened.cols();
  scratch.factors.resize(q + 1, kLanes);
  Index used = 0;
  for (Index i = 0; i < kLanes; ++i) {
    if (!(w[i] > 0)) continue;
    scratch.factors(0, used) = std::sqrt(w[i]);
    scratch.factors.col(used++).tail(q) = std::sqrt(w[i]) * inference.whitened.row(i);
  }
  add_upper_gram(statistics.second, scratch.factors.leftCols(used));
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

// Adds each chosen row's term to the columns that its pattern lists, or subtracts it. A few
// registers of the terms go at a time, so that their strip of the matrix stays in cache.
void add_to_columns(Matrix& matrix, const RowLanes& rows, const Indices& chosen,
                    const Matrix& terms) {
  const Index stride = matrix.rows();
  simd::for_each_register_strip(stride, [&](Index first, auto size) {
    constexpr int kPackets = decltype(size)::value;
    double* const top = matrix.data() + first;
    for (Index row : chosen) {
      const Pattern& pattern = rows.patterns[row];
      const simd::Packet sign = simd::broadcast(pattern.lists_observed ? 1 : -1);
      simd::Packet held[kPackets];
      LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
        held[i] = simd::multiply(sign, simd::load(&terms(first + i * simd::kWidth, row)));
      }
      for (Index j : pattern) {
        double* target = top + j * stride;
        LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i, target += simd::kWidth) {
          simd::store(target, simd::add(simd::load(target), held[i]));
        }
      }
    }
  });
}

// Adds the factors' covariances, which differ from row to row, and corrects for the patterns.
void add_patterns(Statistics& statistics, const RowLanes& rows, const Inference& inference,
                  const Lane& r, const Lane& w, Statistics::Scratch& scratch) {
  const Index p = statistics.squares.size(), q = inference.whitened.cols();
  const Index count = packed_size(q + 1), padded = padded_height(count + 1);
  if (!statistics.has_holes() && !scratch.is_second_enough)
    statistics.adjustments.setZero(padded, p + 1);
  inference.whitened_covariance(scratch.covariance);
  Lanes& terms = scratch.packed;
  terms.resize(kLanes, padded);
  terms.rightCols(padded - count).setZero();
  terms.col(0) = w;
  terms.col(count) = r;
  for (Index a = 0; a < q; ++a) {
    const Lane weighted = w * inference.whitened.col(a).array();
    terms.col(packed(a + 1, 0)) = weighted;
    for (Index b = 0; b <= a; ++b) {
      const Lane spread = r * scratch.covariance.col(packed(a, b)).array();
      terms.col(packed(a + 1, b + 1)) = spread + weighted * inference.whitened.col(b).array();
      statistics.second(a + 1, b + 1) = statistics.second(b + 1, a + 1) += spread.sum();
    }
  }
  if (scratch.is_second_enough) return;
  scratch.terms.resize(padded, kLanes);
  transpose(scratch.terms, terms);

  scratch.chosen.clear();
  bool counts = false;
  for (Index i = 0; i < rows.size; ++i) {
    counts = r[i] > 0 || (counts && rows.repeats[i]);
    const Pattern& pattern = rows.patterns[i];
    if (!counts || pattern.is_complete()) continue;
    auto term = scratch.terms.col(i);
    if (i + 1 < rows.size && rows.repeats[i + 1]) {
      scratch.terms.col(i + 1) += term;  // rows with one pattern are corrected for together
      continue;
    }
    if (pattern.lists_observed) statistics.adjustments.col(p) += term;
    scratch.chosen.push_back(i);
  }
  add_to_columns(statistics.adjustments, rows, scratch.chosen, scratch.terms);
}

}  // namespace

void Statistics::add(const RowLanes& rows, const Vector& offset, const Inference& inference,
                     const Lane& r, const Lane& w, Scratch& scratch) {
  const Index p = offset.size(), q = inference.whitened.cols();
  if (cross.size() == 0) {
    rows.background ? cross.setZero(padded_height(q + 1), p) : cross.setZero(p, q + 1);
    second.setZero(q + 1, q + 1);
    squares.setZero(p);
  }
  const Index sums = (p + q + 1) * (q + 2), used = (w > 0).count();
  const bool by_lanes = !rows.has_holes && 6 * sums < 200 + used * (50 + sums / 6);
  if (rows.background) {
    add_entries(rows, offset, inference, w);
  } else if (scratch.is_second_enough && !by_lanes) {
    add_second_alone(*this, inference, w, scratch);
  } else {
    (by_lanes ? add_by_lanes : add_by_rows)(*this, rows, offset, inference, w, scratch);
  }
  if (rows.has_holes) {
    add_patterns(*this, rows, inference, r, w, scratch);
  } else {
    second.diagonal().tail(q).array() += r.sum();
  }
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
  if (has_holes() && other.has_holes()) {
    adjustments += other.adjustments;
  } else if (other.has_holes()) {
    adjustments = other.adjustments;
  }
}

}  // namespace loadstone::factor
