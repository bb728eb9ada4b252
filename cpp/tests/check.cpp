#include "check.hpp"

#include <cstdio>
#include <stdexcept>

#include "loadstone/base/random.hpp"
#include "loadstone/kernels/simd.hpp"

static_assert(loadstone::simd::kWidth == EXPECTED_WIDTH);

namespace loadstone::tests {
namespace {

// It is huge beside the tests' numbers, but adding one of them still changes it.
constexpr double kBorder = 1e9;

std::vector<std::pair<const char*, void (*)()>>& all_tests() {
  static std::vector<std::pair<const char*, void (*)()>> tests;
  return tests;
}

Index checks = 0, failures = 0;
Random test_random(0);

}  // namespace

Test::Test(const char* behaviour, void (*body)()) { all_tests().emplace_back(behaviour, body); }

void expect(bool is_true, Sizes sizes) {
  constexpr Index kMostReported = 5;
  ++checks;
  if (is_true || ++failures > kMostReported) return;
  std::printf("  wrong at sizes");
  for (Index size : sizes) std::printf(" %td", size);
  std::printf("\n");
}

void expect_close(const Matrix& found, const Matrix& expected, Sizes sizes, double share) {
  bool is_close = found.rows() == expected.rows() && found.cols() == expected.cols();
  double scale = 1;
  for (Index i = 0; i < expected.size(); ++i) scale = std::fmax(scale, std::abs(expected(i)));
  for (Index i = 0; is_close && i < found.size(); ++i) {
    is_close = std::isnan(expected(i)) ? std::isnan(found(i))
                                       : std::abs(found(i) - expected(i)) <= share * scale;
  }
  expect(is_close, sizes);
}

bool throws_domain_error(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::domain_error&) {
    return true;
  }
  return false;
}

Matrix normal(Index rows, Index columns) {
  Matrix result(rows, columns);
  test_random.fill_normal(Eigen::Map<Vector>(result.data(), result.size()));
  return result;
}

Matrix identity(Index size) { return Matrix::Identity(size, size); }

Matrix positive_definite(Index size) {
  const Matrix half = normal(size, size);
  return times(half, half.transpose()) / size + identity(size);
}

Matrix times(const Matrix& a, const Matrix& b) {
  Matrix c = Matrix::Zero(a.rows(), b.cols());
  for (Index j = 0; j < b.cols(); ++j) {
    for (Index k = 0; k < a.cols(); ++k) {
      for (Index i = 0; i < a.rows(); ++i) c(i, j) += a(i, k) * b(k, j);
    }
  }
  return c;
}

// Below it there is room for a whole vector of the widest kind.
Framed::Framed(const Matrix& values)
    : whole_(Matrix::Constant(values.rows() + 10, values.cols() + 2, kBorder)) {
  inside() = values;
}

bool Framed::has_whole_border() const {
  Framed blank = *this;
  blank.inside().setConstant(kBorder);
  return (blank.whole_.array() == kBorder).all();
}

}  // namespace loadstone::tests

int main() {
  using namespace loadstone::tests;
  int failed = 0;
  for (const auto& [behaviour, body] : all_tests()) {
    checks = failures = 0;
    body();
    const bool has_passed = failures == 0 && checks > 0;
    std::printf("%s: %s (%td checks)\n", has_passed ? "passed" : "FAILED", behaviour, checks);
    std::fflush(stdout);
    failed += !has_passed;
  }
  return failed > 0;
}
