#include "loadstone/data/sparse.hpp"

#include "loadstone/data/elements.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone {

SparseReader::SparseReader(const Table& table, Indices listed)
    : table_(table), listed_(std::move(listed)), centres_(Vector::Zero(length(listed_))) {
  if (!listed_.empty()) places_.assign(table.columns, -1);
  for (std::int32_t place = 0; place < length(listed_); ++place) places_[listed_[place]] = place;
}

SparseReader SparseReader::centring(const Table& table, const Vector& centre) {
  Indices listed;
  for (Index j = 0; j < centre.size(); ++j) {
    if (centre[j] != 0) listed.push_back(j);
  }
  SparseReader reader(table, listed);
  reader.centres_ = centre(listed);
  return reader;
}

void SparseReader::read(Index row, SparseRow& into) const {
  const Index listed = length(listed_);
  with_cells(table_, [&](auto cells) {
    with_stored(cells, table_, row, [&](auto values, auto columns, Index count) {
      if (length(into.values) < listed + count) {
        into.values.resize(listed + count);
        into.columns.resize(listed + count);
      }
      if (listed == 0) {
        std::copy_n(values, count, into.values.begin());
        std::copy_n(columns, count, into.columns.begin());
        into.size = count;
        return;
      }
      std::copy_n(listed_.begin(), listed, into.columns.begin());
      std::fill_n(into.values.begin(), listed, 0.0);
      into.size = listed;
      for (Index e = 0; e < count; ++e) {
        const Index place = places_[columns[e]] < 0 ? into.size++ : places_[columns[e]];
        into.columns[place] = static_cast<std::int32_t>(columns[e]);
        into.values[place] = values[e];
      }
    });
  });
  for (Index e = 0; table_.fill && e < into.size; ++e) {
    if (std::isnan(into.values[e])) into.values[e] = table_.fill[into.columns[e]];
  }
  for (Index place = 0; place < listed; ++place) into.values[place] -= centres_[place];
}

Index padded_height(Index height) { return simd::kWidth * divide_up(height, simd::kWidth); }

void add_gathered(double* sum, const Matrix& matrix, const std::int32_t* columns,
                  const double* values, Index count) {
  const Index stride = matrix.rows();
  simd::for_each_register_strip(stride, [&](Index first, auto size) {
    constexpr int kPackets = decltype(size)::value;
    const double* top = matrix.data() + first;
    simd::Packet held[kPackets];
    LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
      held[i] = simd::load(sum + first + i * simd::kWidth);
    }
    for (Index e = 0; e < count; ++e) {
      const simd::Packet value = simd::broadcast(values[e]);
      const double* column = top + columns[e] * stride;
      LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
        held[i] = simd::multiply_add(simd::load(column + i * simd::kWidth), value, held[i]);
      }
    }
    LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
      simd::store(sum + first + i * simd::kWidth, held[i]);
    }
  });
}

void add_scattered(Matrix& matrix, const double* vector, const std::int32_t* columns,
                   const double* values, Index count) {
  const Index stride = matrix.rows();
  simd::for_each_register_strip(stride, [&](Index first, auto size) {
    constexpr int kPackets = decltype(size)::value;
    double* top = matrix.data() + first;
    simd::Packet held[kPackets];
    LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i) {
      held[i] = simd::load(vector + first + i * simd::kWidth);
    }
    for (Index e = 0; e < count; ++e) {
      const simd::Packet value = simd::broadcast(values[e]);
      double* target = top + columns[e] * stride;
      LOADSTONE_UNROLL for (int i = 0; i < kPackets; ++i, target += simd::kWidth) {
        simd::store(target, simd::multiply_add(held[i], value, simd::load(target)));
      }
    }
  });
}

}  // namespace loadstone
