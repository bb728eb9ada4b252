#include "loadstone/data/output.hpp"

namespace loadstone {

void Output::write(Range rows, const ConstMatrixRef& values, Index column) const {
  const auto copy = [&](auto* target) {
    target += rows.first * width_ + column;
    for (Index i = 0; i < rows.size; ++i, target += width_) {
      for (Index j = 0; j < values.cols(); ++j) target[j] = values(i, j);
    }
  };
  if (doubles_) copy(doubles_);
  if (floats_) copy(floats_);
}

template <class Block>
void Output::write_any_block(RowIndices rows, const Block& block, Index column) const {
  const auto copy = [&](auto* target) {
    for (Index i = 0; i < rows.size; ++i) {
      std::copy_n(block.col(i).data(), block.rows(), target + rows[i] * width_ + column);
    }
  };
  if (doubles_) copy(doubles_);
  if (floats_) copy(floats_);
}

void Output::write_block(RowIndices rows, const ConstMatrixRef& block, Index column) const {
  write_any_block(rows, block, column);
}

void Output::write_block(RowIndices rows, const ConstRefOf<float>& block) const {
  write_any_block(rows, block, 0);
}

}  // namespace loadstone
