#include "check.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/lanes.hpp"

namespace loadstone::tests {
namespace {

Matrix with_nan_above(Matrix symmetric) {
  symmetric.triangularView<Eigen::StrictlyUpper>().setConstant(std::nan(""));
  return symmetric;
}

// Q diag(values) Q', where Q is a product of three reflections.
Matrix with_eigenvalues(const Vector& values) {
  Matrix result = values.asDiagonal();
  for (int i = 0; i < 3; ++i) {
    const Matrix v = normal(values.size(), 1);
    const Matrix mirror = identity(v.rows()) - 2 / v.squaredNorm() * times(v, v.transpose());
    result = times(mirror, times(result, mirror));
  }
  return result;
}

void expect_eigensystem(const Vector& descending, Index count) {
  const Index n = descending.size(), kept = std::min(count, n);
  const Matrix a = with_eigenvalues(descending);
  const auto [values, vectors] = eigensystem(with_nan_above(a), count);
  expect_close(values, descending, {n, count});
  expect_close(times(vectors.transpose(), vectors), identity(kept), {n, count});
  expect_close(times(a, vectors), vectors * descending.head(kept).asDiagonal(), {n, count});
}

const Test eigenvectors("eigensystem finds distinct, tied and zero eigenvalues", [] {
  for (Index n : kAwkwardSizes) {
    const Vector distinct = Vector::LinSpaced(n, 3, -2);
    for (Index count : {Index{0}, Index{1}, n - 1, n + 5}) {
      expect_eigensystem(distinct, count);
      expect_eigensystem(distinct.array().floor(), count);
      expect_eigensystem(Vector::Zero(n), count);
    }
  }
  expect_eigensystem(Vector::LinSpaced(131, 5, 0), 131);
});

const Test extreme_scales("eigenvalues scale with the matrix", [] {
  const Vector values = Vector::LinSpaced(9, 3, -2);
  for (Index power : {-250, 250}) {
    const double scale = std::pow(10.0, power);
    expect_close(eigensystem(scale * with_eigenvalues(values)).values / scale, values, {power});
  }
});

const Test bad_matrices("a matrix that has no decomposition is refused", [] {
  expect(throws_domain_error([] { eigensystem(Matrix::Constant(3, 3, kInfinity)); }), {3});
  expect(throws_domain_error([] { Cholesky(-identity(3)).factor(); }), {3});
});

const Test cholesky_factors("Cholesky factorises, whitens, solves and gives log det", [] {
  for (Index n : kAwkwardSizes) {
    const Vector values = Vector::LinSpaced(n, 4, 0.5);
    const Matrix a = with_eigenvalues(values), b = normal(3, n);
    const Cholesky cholesky(with_nan_above(a));
    const Matrix &factor = cholesky.factor(), whitener = cholesky.whitener();
    expect_close(times(factor, factor.transpose()), a, {n});
    expect_close(times(whitener.transpose(), factor), identity(n), {n});
    expect_close(times(cholesky.solve_right(b), a), b, {n});
    expect(std::abs(cholesky.log_determinant() - values.array().log().sum()) < 1e-11, {n});
  }
});

const Test small_whiteners("whiten_small agrees with Cholesky, and refuses what it refuses", [] {
  for (Index n : kAwkwardSizes) {
    const Matrix a = positive_definite(n);
    const Cholesky cholesky(a);
    Matrix whitener;
    expect(std::abs(whiten_small(a, whitener).value() - cholesky.log_determinant()) < 1e-11, {n});
    expect_close(whitener, cholesky.whitener(), {n});
    expect(!whiten_small(-a, whitener), {n});
  }
});

const Test inverses("a square or triangular matrix times its inverse is the identity", [] {
  for (Index n : kAwkwardSizes) {
    const Matrix a = normal(n, n) / n + 3 * identity(n), upper = a.triangularView<Eigen::Upper>();
    expect_close(times(inverse(a), a), identity(n), {n});
    expect_close(times(inverse_of_upper(Framed(upper).inside()), upper), identity(n), {n});
  }
});

const Test orthogonalising("orthogonalise leaves out exactly the dependent vectors", [] {
  for (Index n : kAwkwardSizes) {
    Matrix vectors = normal(4 * n, n);
    Indices independent;
    for (Index j = 0; j < n; ++j) {
      if (j % 5 == 4) {
        vectors.col(j) = vectors.col(0) - vectors.col(j - 1);
      } else {
        independent.push_back(j);
      }
    }
    const Orthogonalisation found = orthogonalise(times(vectors.transpose(), vectors), 1e-10);
    const Matrix basis = times(vectors, found.basis());
    expect(found.independent == independent, {n});
    expect_close(times(basis.transpose(), basis), identity(length(independent)), {n});
  }
});

Matrix unpacked(const Lanes& lanes, Index lane, Index size) {
  Matrix lower = Matrix::Zero(size, size);
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b <= a; ++b) lower(a, b) = lanes(lane, packed(a, b));
  }
  return lower;
}

const Test lanes_of_problems("each lane factorises, solves and inverts its own matrix", [] {
  for (Index n : {1, 2, 3, 5, 12, 13, 25}) {
    std::vector<Matrix> matrices;
    Lanes factors(kLanes, packed_size(n));
    for (Index lane = 0; lane < kLanes; ++lane) {
      const Matrix& a = matrices.emplace_back(positive_definite(n));
      for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j <= i; ++j) factors(lane, packed(i, j)) = a(i, j);
      }
    }
    factorise(factors, n);
    const Lane logs = log_determinant(factors, n);
    const Lanes x = normal(kLanes, n);
    Lanes forward = x, backward = x, inverted = factors;
    solve_lower(factors, forward);
    solve_upper(factors, backward);
    invert(inverted, n);
    for (Index lane = 0; lane < kLanes; ++lane) {
      Matrix c = unpacked(factors, lane, n);
      c.diagonal() = c.diagonal().cwiseInverse();
      expect_close(times(c, c.transpose()), matrices[lane], {n, lane});
      expect(std::abs(logs[lane] - 2 * c.diagonal().array().log().sum()) < 1e-11, {n, lane});
      expect_close(times(forward.row(lane), c.transpose()), x.row(lane), {n, lane});
      expect_close(times(backward.row(lane), c), x.row(lane), {n, lane});
      const Matrix inverse = unpacked(inverted, lane, n).selfadjointView<Eigen::Lower>();
      expect_close(times(inverse, matrices[lane]), identity(n), {n, lane});
    }
  }
});

}  // namespace
}  // namespace loadstone::tests
