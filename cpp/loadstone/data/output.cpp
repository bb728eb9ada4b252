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

}  // namespace loadstone
