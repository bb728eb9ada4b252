#pragma once

#include "loadstone/data/table.hpp"

namespace loadstone {

// The caller's array for per-row results, in C order, of doubles or of floats. It may be absent.
class Output {
 public:
  Output() = default;
  Output(double* values, Index width) : doubles_(values), width_(width) {}
  Output(float* values, Index width) : floats_(values), width_(width) {}

  explicit operator bool() const { return doubles_ || floats_; }
  bool takes_doubles() const { return doubles_; }

  // Writes the first rows.size rows of `values`, from the given column on.
  void write(Range rows, const ConstMatrixRef& values, Index column = 0) const;
  // The same from a block, which has a column for each row.
  void write_block(RowIndices rows, const ConstMatrixRef& block, Index column = 0) const;
  void write_block(RowIndices rows, const ConstRefOf<float>& block) const;

 private:
  template <class Block>
  void write_any_block(RowIndices rows, const Block& block, Index column) const;

  double* doubles_ = nullptr;
  float* floats_ = nullptr;
  Index width_ = 0;
};

// Whether both the cells and these results are floats, so that the arithmetic between may be too.
inline bool wants_floats(const Table& table, std::initializer_list<Output> outputs) {
  return table.fits_floats() && table.holds_short_floats() &&
         std::none_of(outputs.begin(), outputs.end(),
                      [](const Output& output) { return output.takes_doubles(); });
}

}  // namespace loadstone
