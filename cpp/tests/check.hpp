// What the tests share: a way to declare one, comparisons, and inputs.

#pragma once

#include <functional>
#include <initializer_list>

#include "loadstone/base/types.hpp"

namespace loadstone::tests {

// A constant of this type adds a test to those that the program runs.
struct Test {
  Test(const char* behaviour, void (*body)());
};

// They report a failure with the sizes of the case, and the test goes on.
using Sizes = std::initializer_list<Index>;
void expect(bool is_true, Sizes sizes);
// To a share of the largest expected entry, or of 1. NaN is expected only where NaN is given.
void expect_close(const Matrix& found, const Matrix& expected, Sizes sizes, double share = 1e-12);

bool throws_domain_error(const std::function<void()>& body);

// Either side of each vector width, and of the panels that the kernels cut.
constexpr Index kAwkwardSizes[] = {1, 2, 3, 4, 5, 7, 8, 9, 12, 13, 17, 23, 24, 25, 33, 49};

Matrix normal(Index rows, Index columns);
Matrix positive_definite(Index size);
Matrix identity(Index size);

// a @ b, by three loops.
Matrix times(const Matrix& a, const Matrix& b);

// A matrix inside a larger one, so that it is neither aligned nor contiguous. The border is huge,
// so a kernel that reads it gets a wrong result.
class Framed {
 public:
  explicit Framed(const Matrix& inside);

  MatrixRef inside() { return whole_.block(1, 1, whole_.rows() - 10, whole_.cols() - 2); }
  ConstMatrixRef view() { return inside(); }
  bool has_whole_border() const;

 private:
  Matrix whole_;
};

}  // namespace loadstone::tests
