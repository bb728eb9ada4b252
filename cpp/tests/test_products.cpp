#include "check.hpp"
#include "loadstone/kernels/simd.hpp"
#include "loadstone/kernels/tall.hpp"

namespace loadstone::tests {
namespace {

// Calls body(rows, depth, columns) for small shapes, and for some that are cut into blocks.
void for_product_shapes(const std::function<void(Index, Index, Index)>& body) {
  for (Index rows : kAwkwardSizes) {
    for (Index columns : kAwkwardSizes) {
      for (Index depth : {0, 1, 2, 3, 4, 5, 7, 9, 17}) body(rows, depth, columns);
    }
  }
  body(0, 3, 2), body(2, 3, 0), body(13, 1031, 7), body(131, 259, 101), body(515, 9, 261);
}

void for_tall_shapes(const std::function<void(Index, Index)>& body) {
  for (Index rows : {1, 7, 23, 25, 265, 1031}) {
    for (Index columns : {1, 2, 5, 13, 25}) body(rows, columns);
  }
  body(5003, 29);  // enough work for several threads
}

const Test adding_products("add_product adds a @ b, with b transposed or not", [] {
  for_product_shapes([](Index m, Index k, Index n) {
    const Matrix a = normal(m, k), b = normal(k, n), c = normal(m, n), turned = b.transpose();
    const Matrix expected = times(a, b);
    Framed left(a), right(b), sum(c);
    add_product(sum.inside(), left.view(), right.view());
    add_product(sum.inside(), a, turned.transpose(), Lookahead(a.data(), 8 * m, 8 * m, k, 16));
    expect_close(sum.inside(), c + 2 * expected, {m, k, n});
    expect(sum.has_whole_border(), {m, k, n});
    expect_close(product(a, b), expected, {m, k, n});
  });
});

const Test adding_inner_products("add_inner_products adds a.T @ b", [] {
  for_product_shapes([](Index m, Index k, Index n) {
    const Matrix a = normal(k, m), b = normal(k, n), c = normal(m, n);
    const Matrix expected = times(a.transpose(), b);
    Framed left(a), right(b), sum(c);
    add_inner_products(sum.inside(), left.view(), right.view());
    expect_close(sum.inside(), c + expected, {m, k, n});
    expect(sum.has_whole_border(), {m, k, n});
    expect_close(inner_products(a, b), expected, {m, k, n});
  });
});

const Test adding_grams("add_upper_gram adds a @ a.T on and above the diagonal", [] {
  for_product_shapes([](Index m, Index k, Index n) {
    if (n != 1 && m + k < 100) return;
    const Matrix a = normal(m, k), c = normal(m, m), expected = c + times(a, a.transpose());
    Framed left(a), sum(c);
    add_upper_gram(sum.inside(), left.view());
    expect_close(Matrix(sum.inside()).triangularView<Eigen::Upper>(),
                 expected.triangularView<Eigen::Upper>(), {m, k});
    expect(sum.has_whole_border(), {m, k});
  });
});

const Test transposing("transpose gives from.T", [] {
  for (Index m : kAwkwardSizes) {
    for (Index n : kAwkwardSizes) {
      const Matrix a = normal(m, n);
      Framed from(a), to(normal(n, m));
      transpose(to.inside(), from.inside());
      expect_close(to.inside(), a.transpose(), {m, n});
      expect(to.has_whole_border(), {m, n});
    }
  }
});

const Test weighting("weighted and symmetric inner products are a.T @ diag(w) @ b", [] {
  for_tall_shapes([](Index n, Index q) {
    const Matrix a = normal(n, q), b = normal(n, q + 2);
    const Vector weights = normal(n, 1), more = normal(n, 1);
    const Matrix left = (weights.asDiagonal() * a).transpose(), alike = more.asDiagonal() * a;
    expect_close(weighted_inner_products(a, weights, b), times(left, b), {n, q});
    expect_close(symmetric_inner_products(a, weights, alike), times(left, alike), {n, q});
  });
});

const Test recombining("recombine gives source @ coefficients, even in place", [] {
  for_tall_shapes([](Index n, Index q) {
    const Matrix a = normal(n, q + 1), coefficients = normal(q + 1, q);
    Framed both(a);
    recombine(both.inside().leftCols(q), both.inside(), coefficients);
    expect_close(both.inside().leftCols(q), times(a, coefficients), {n, q});
    expect_close(both.inside().rightCols(1), a.rightCols(1), {n, q});
    expect(both.has_whole_border(), {n, q});
  });
});

const Test diagonals("diagonal_of_product gives diag(a @ middle @ b.T)", [] {
  for_tall_shapes([](Index n, Index q) {
    const Matrix a = normal(n, q), middle = normal(q, q), b = normal(n, q);
    expect_close(diagonal_of_product(a, middle, b),
                 times(times(a, middle).cwiseProduct(b), Matrix::Ones(q, 1)), {n, q});
  });
});

const Test partial_vectors("a partial load fills with zeros, and a partial store stops short", [] {
  for (Index count = 1; count <= simd::kWidth; ++count) {
    const Matrix values = normal(count, 1);
    Framed from(values), to(normal(count, 1));
    const simd::Packet loaded = simd::load_first(from.inside().data(), count);
    simd::store_first(to.inside().data(), loaded, count);
    expect(std::abs(simd::sum(loaded) - values.sum()) < 1e-14, {count});
    expect_close(to.inside(), values, {count});
    expect(to.has_whole_border(), {count});
  }
});

const Test zeroing("zero_if_nan changes only NaN", [] {
  for (Index hole = 0; hole < simd::kWidth; ++hole) {
    Matrix values = normal(simd::kWidth, 1), expected = values;
    values(hole) = std::nan("");
    expected(hole) = 0;
    simd::store(values.data(), simd::zero_if_nan(simd::load(values.data())));
    expect_close(values, expected, {hole});
  }
});

}  // namespace
}  // namespace loadstone::tests
