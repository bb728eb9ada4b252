// Most inputs here are small whole numbers, whose products and sums a float holds exactly.

#include "check.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::tests {
namespace {

using Floats = MatrixOf<float>;

Matrix whole(Index rows, Index columns) { return (4 * normal(rows, columns)).array().round(); }

void for_shapes(const std::function<void(Index, Index, Index)>& body) {
  for (Index rows : kAwkwardSizes) {
    for (Index columns : kAwkwardSizes) {
      for (Index depth : {0, 1, 3, 15, 16, 17, 35}) body(rows, depth, columns);
    }
  }
  body(13, 1031, 7), body(131, 259, 101), body(515, 9, 261);
}

const Test products("products of floats are added to doubles, or to floats", [] {
  for_shapes([](Index m, Index k, Index n) {
    const Matrix a = whole(m, k), b = whole(k, n), c = normal(m, n), expected = times(a, b);
    const Floats left = a.cast<float>(), right = b.cast<float>(), turned = left.transpose();
    Framed sum(c);
    add_product(sum.inside(), left, right);
    add_inner_products(sum.inside(), turned, right);
    expect_close(sum.inside(), c + 2 * expected, {m, k, n});
    expect(sum.has_whole_border(), {m, k, n});

    Floats narrow = Floats::Ones(m + 16, n);
    add_product(narrow.topRows(m), left, right);
    add_inner_products(narrow.topRows(m), turned, right);
    expect_close(narrow.topRows(m).cast<double>(), 1 + 2 * expected.array(), {m, k, n});
    expect((narrow.bottomRows(16).array() == 1).all(), {m, k, n});
  });
});

const Test grams("the Gram matrix of floats is whole once it is mirrored", [] {
  for_shapes([](Index m, Index k, Index n) {
    if (n != 1 && m + k < 100) return;
    const Matrix a = whole(m, k);
    Framed sum(Matrix::Zero(m, m));
    add_upper_gram(sum.inside(), Floats(a.cast<float>()));
    mirror_upper(sum.inside());
    expect_close(sum.inside(), times(a, a.transpose()), {m, k});
    expect(sum.has_whole_border(), {m, k});
  });
});

const Test bytes("a long Gram matrix of bytes is exact", [] {
  const Matrix a = 255 - whole(19, 5003).cwiseAbs().array();
  Matrix sum = Matrix::Zero(19, 19);
  add_upper_gram(sum, Floats(a.cast<float>()));
  mirror_upper(sum);
  expect(sum == times(a, a.transpose()), {19});
});

const Test powers("add_powers adds weighted sums and squares, in doubles", [] {
  for (Index m : kAwkwardSizes) {
    for (Index n : {1, 2, 7, 300}) {
      const Floats narrow = normal(m, n).cast<float>();
      const Matrix a = narrow.cast<double>(), weights = normal(n, 1);
      Framed found(Matrix::Zero(m, 2));
      double *sums = &found.inside()(0, 0), *squares = &found.inside()(0, 1);
      add_powers(sums, squares, a, weights.data());
      add_powers(sums, squares, narrow, weights.data());
      add_powers(sums, squares, narrow, nullptr);
      const Matrix all = 2 * weights.array() + 1;
      expect_close(found.inside().col(0), times(a, all), {m, n});
      expect_close(found.inside().col(1), times(a.cwiseAbs2(), all), {m, n});
      expect(found.has_whole_border(), {m, n});
    }
  }
});

const Test transposes("floats are transposed one by one, or in pairs", [] {
  for (Index m : kAwkwardSizes) {
    for (Index n : kAwkwardSizes) {
      const Floats from = normal(2 * m, n).cast<float>();
      Floats turned(n, 2 * m), pairs(2 * n, m);
      transpose(turned, from);
      expect(turned == from.transpose(), {m, n});
      transpose_pairs(pairs, from);
      for (Index j = 0; j < n; ++j) {
        expect(pairs.middleRows(2 * j, 2) == from.col(j).reshaped(2, m), {m, n, j});
      }
    }
  }
});

}  // namespace
}  // namespace loadstone::tests
