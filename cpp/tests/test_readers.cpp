#include <numeric>

#include "check.hpp"
#include "loadstone/data/row_lanes.hpp"
#include "loadstone/data/row_products.hpp"

namespace loadstone::tests {
namespace {

// body(table, cells), where `cells` has a row for each of the table's.
using TableTest = std::function<void(const Table&, const Matrix&)>;

// Whole numbers that every element type holds. About half are zero.
Matrix small_counts(Index n, Index p) { return (9 * normal(n, p)).array().round().max(0.0); }

Standardiser any_standardiser(Index p) { return {normal(p, 1), normal(p, 1)}; }

Matrix standardised(const Matrix& cells, const Standardiser& by) {
  return (cells.rowwise() - by.centre.transpose()) * by.scale.asDiagonal();
}

// By rows, by columns, with gaps, and backwards.
template <class Cell>
void in_dense_layouts(const Matrix& cells, Element element, const TableTest& body) {
  const Index n = cells.rows(), p = cells.cols();
  const Index layouts[][3] = {{0, p, 1}, {0, 1, n}, {1, 2 * p + 1, 2}, {n * p - 1, -p, -1}};
  for (const auto& [first, row_stride, column_stride] : layouts) {
    // It ends at the last cell, so that a sanitizer sees any read past that.
    std::vector<Cell> stored(
        1 + first + std::max<Index>(0, (n - 1) * row_stride + (p - 1) * column_stride), Cell(99));
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < p; ++j) {
        stored[first + i * row_stride + j * column_stride] = static_cast<Cell>(cells(i, j));
      }
    }
    Table table = view_of_rows(nullptr, n, p);
    table.cells = &stored[first];
    table.element = element;
    table.row_stride = row_stride;
    table.column_stride = column_stride;
    body(table, cells);
  }
}

template <class Position>
void in_sparse_rows(const Matrix& cells, const TableTest& body) {
  std::vector<double> values;
  std::vector<Position> starts{0}, columns;
  for (Index i = 0; i < cells.rows(); ++i) {
    for (Position j = 0; j < cells.cols(); ++j) {
      if (cells(i, j) == 0) continue;
      values.push_back(cells(i, j));
      columns.push_back(j);
    }
    starts.push_back(static_cast<Position>(values.size()));
  }
  Table table;
  table.cells = values.data();
  table.rows = cells.rows();
  table.columns = cells.cols();
  table.row_starts = starts.data();
  table.stored_columns = columns.data();
  table.long_indices = sizeof(Position) == 8;
  table.density = 1.0 * values.size() / cells.size();
  body(table, cells);
}

void as_floats(const Matrix& cells, const TableTest& body) {
  in_dense_layouts<double>(cells, Element::f64, body);
  in_dense_layouts<float>(cells, Element::f32, body);
  in_dense_layouts<Eigen::half>(cells, Element::f16, body);
  in_sparse_rows<std::int32_t>(cells, body);
  in_sparse_rows<std::int64_t>(cells, body);
}

void as_every_element(const Matrix& counts, const TableTest& body) {
  as_floats(counts / 4, body);
  in_dense_layouts<std::int8_t>(-counts, Element::i8, body);
  in_dense_layouts<std::int16_t>(-0x1p8 * counts, Element::i16, body);
  in_dense_layouts<std::int32_t>(-0x1p24 * counts, Element::i32, body);
  in_dense_layouts<std::int64_t>(-0x1p56 * counts, Element::i64, body);
  // These lie above the largest number of the signed type.
  const Matrix high = counts.array() + 128;
  in_dense_layouts<std::uint8_t>(high, Element::u8, body);
  in_dense_layouts<std::uint16_t>(0x1p8 * high, Element::u16, body);
  in_dense_layouts<std::uint32_t>(0x1p24 * high, Element::u32, body);
  in_dense_layouts<std::uint64_t>(0x1p56 * high, Element::u64, body);
}

// The whole table, a part that starts off the corner, and rows from a list.
void expect_blocks(const Table& table, const Matrix& cells) {
  const Index n = table.rows, p = table.columns;
  const Standardiser standardiser = any_standardiser(p);
  const Matrix scaled = standardised(cells, standardiser);
  Indices backwards(n);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  const auto check = [&](const Table& from, RowIndices rows, Range columns,
                         const Matrix& expected) {
    Framed block(Matrix::Zero(columns.size, rows.size).array() + 7);
    Framed lanes(Matrix::Zero(rows.size, columns.size).array() + 7);
    read_block(from, rows, columns, standardiser, block.inside());
    read_lanes(from, rows, columns, standardiser, lanes.inside());
    expect_close(block.inside(), expected.transpose(), {n, p, Index(table.element)});
    expect_close(lanes.inside(), expected, {n, p, Index(table.element)});
    expect(block.has_whole_border() && lanes.has_whole_border(), {n, p});
    if (!from.fits_floats()) return;
    MatrixOf<float> narrow_block(columns.size, rows.size), narrow_lanes(rows.size, columns.size);
    read_block(from, rows, columns, standardiser, narrow_block);
    read_lanes(from, rows, columns, standardiser, narrow_lanes);
    expect_close(narrow_block.cast<double>(), expected.transpose(), {n, p}, 1e-6);
    expect_close(narrow_lanes.cast<double>(), expected, {n, p}, 1e-6);
  };
  check(table, Range{0, n}, {0, p}, scaled);
  check(table, Range{n / 3, n - n / 3}, {p / 3, p - p / 3},
        scaled.bottomRightCorner(n - n / 3, p - p / 3));
  check(table, {backwards.data(), n}, {0, p}, scaled.colwise().reverse());
  check(select_rows(table, backwards), Range{0, n}, {0, p}, scaled.colwise().reverse());
}

void for_table_shapes(const std::function<void(Index, Index)>& body) {
  for (Index n : {1, 2, 3, 7, 8, 9, 17, 24, 37}) {
    for (Index p : {1, 2, 3, 5, 8, 9, 17, 33}) body(n, p);
  }
}

// From no holes in the first row to nearly all in the seventh.
Matrix with_holes(Matrix cells) {
  const Matrix draws = normal(cells.rows(), cells.cols());
  for (Index i = 0; i < cells.rows(); ++i) {
    for (Index j = 0; j < cells.cols(); ++j) {
      if (i % 7 > 0 && draws(i, j) < 0.6 * (i % 7) - 2) cells(i, j) = std::nan("");
    }
  }
  return cells;
}

const Test reading("blocks and lanes are (x - centre) * scale, for every type and layout", [] {
  for_table_shapes([](Index n, Index p) { as_every_element(small_counts(n, p), expect_blocks); });
});

const Test reading_holes("a hole reads as NaN, or as its column's fill", [] {
  for_table_shapes([](Index n, Index p) {
    as_floats(with_holes(small_counts(n, p)), [](const Table& table, const Matrix& cells) {
      expect_blocks(table, cells);
      const Vector fill = normal(table.columns, 1);
      const Matrix fills = fill.transpose().replicate(table.rows, 1);
      expect_blocks(filled(table, fill), cells.array().isNaN().select(fills, cells));
    });
  });
});

const Test finding_holes("RowLanes holds the rows both ways, and lists their holes", [] {
  for_table_shapes([](Index n, Index p) {
    as_floats(with_holes(small_counts(n, p)), [=](const Table& table, const Matrix& cells) {
      const Index size = std::min(n, kLanes);
      const Standardiser standardiser = any_standardiser(p);
      Matrix expected = Matrix::Zero(kLanes, p);
      expected.topRows(size) = standardised(cells.topRows(size), standardiser);
      RowLanes lanes;
      lanes.read_both_ways({table, standardiser}, Range{0, size});
      expect_close(lanes.cells, expected, {n, p});
      expect_close(lanes.by_row, expected.transpose(), {n, p});
      expect(lanes.has_holes == expected.hasNaN(), {n, p});
      for (Index i = 0; lanes.has_holes && i < size; ++i) {
        const Pattern& pattern = lanes.patterns[i];
        Indices listed;
        for (Index j = 0; j < p; ++j) {
          if (std::isnan(cells(i, j)) != pattern.lists_observed) listed.push_back(j);
        }
        expect(listed == Indices(pattern.begin(), pattern.end()), {n, p, i});
      }
    });
  });
});

void expect_row_products(Table table, const Matrix& cells) {
  const Index n = table.rows, p = table.columns;
  const Standardiser standardiser = any_standardiser(p);
  const Matrix z = standardised(cells, standardiser), turned = z.transpose();
  if (n < 200) expect_close(products_of_rows(table, standardiser), times(z, turned), {n, p});
  const Vector weights = normal(n, 1).cwiseAbs();
  for (Index r : {1, 3, 8, 13, 26}) {
    const Matrix b = normal(p, r), shares = normal(n, r), zb = times(z, b);
    Framed result(normal(p, r));
    combine_rows(table, standardiser, shares, result.inside());
    expect_close(result.inside(), times(turned, shares), {n, p, r});
    table.weights = nullptr;
    multiply_by_rows(table, standardiser, b, result.inside());
    expect_close(result.inside(), times(turned, zb), {n, p, r});
    if (table.fits_floats()) {
      multiply_by_rows(table, standardiser, b, result.inside(), Precision::single);
      expect_close(result.inside(), times(turned, zb), {n, p, r}, 2e-5);
    }
    table.weights = weights.data();
    multiply_by_rows(table, standardiser, b, result.inside());
    expect_close(result.inside(), times(turned, weights.asDiagonal() * zb), {n, p, r});
    expect(result.has_whole_border(), {n, p, r});
  }
}

const Test multiplying_rows("the row products are Z' W, Z Z' and Z' diag(w) Z B", [] {
  const auto run = [](Index n, Index p) { as_floats(small_counts(n, p), expect_row_products); };
  for_table_shapes(run);
  run(1031, 37), run(29, 2311);
  // Rows this sparse are multiplied by their stored cells alone.
  in_sparse_rows<std::int32_t>((small_counts(211, 301).array() - 21).max(0.0), expect_row_products);
});

const Test gathering("add_gathered and add_scattered work on the listed columns", [] {
  for (Index size : kAwkwardSizes) {
    for (Index count : {0, 1, 2, 3, 5, 9}) {
      const Index height = padded_height(size), width = 19;
      const Matrix matrix = normal(height, width), values = normal(count, 1);
      const Matrix vector = normal(height, 1);
      Matrix dense = Matrix::Zero(width, 1);
      std::vector<std::int32_t> columns;
      for (Index e = 0; e < count; ++e) dense(columns.emplace_back(2 * e + 1)) = values(e);
      Matrix sum = vector, scattered = matrix;
      add_gathered(sum.data(), matrix, columns.data(), values.data(), count);
      add_scattered(scattered, vector.data(), columns.data(), values.data(), count);
      expect_close(sum, vector + times(matrix, dense), {size, count});
      expect_close(scattered, matrix + times(vector, dense.transpose()), {size, count});
    }
  }
});

}  // namespace
}  // namespace loadstone::tests
