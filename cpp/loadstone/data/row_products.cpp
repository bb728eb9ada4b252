#include "loadstone/data/row_products.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone {
namespace {

// A block of whole rows stays in cache between its two products up to this width.
constexpr Index kWholeRowColumns = 1280;

struct ProductSum {
  void operator+=(const ProductSum& other) { product += other.product; }
  Matrix product, scores;
  Tile tile;
};

void product_by_rows(const Table& table, const Standardiser& standardiser, const ConstMatrixRef& b,
                     MatrixRef result) {
  const Index p = table.columns;
  const auto zero = [&] { return ProductSum{Matrix::Zero(p, b.cols()), {}, {}}; };
  // Short runs down many columns are slow to fetch, so such a table gets taller blocks.
  const Index block_rows = !table.stored_by_rows() ? 128 : p > 512 ? 48 : 96;
  result = reduce(table, {block_rows, 4.0 * b.cols(), 1.0 * b.size()}, zero,
                  [&](Range rows, ProductSum& sum) {
                    auto block = sum.tile.shaped(p, rows.size);
                    read_block(table, rows, {0, p}, standardiser, block);
                    apply_root_weights(table, rows, block);
                    sum.scores.setZero(b.cols(), rows.size);
                    add_inner_products(sum.scores, b, block);
                    add_product(sum.product, block, sum.scores.transpose());
                  })
               .product;
}

// For long rows: first the scores Z B, then their products with Z, a strip of features to a task.
// It reads the table twice, but no thread needs a p x r sum of its own.
void product_by_strips(const Table& table, const Standardiser& standardiser,
                       const ConstMatrixRef& b, MatrixRef result) {
  constexpr Index kStrip = 512, kHeight = 48;
  const Index p = table.columns, strips = divide_up(p, kStrip);
  const Blocking pass{kHeight, 2.0 * b.cols()};
  Matrix scores = Matrix::Zero(b.cols(), table.rows);
  map<Tile>(table, pass, [&](Range rows, Tile& tile) {
    auto own = scores.middleCols(rows.first, rows.size);
    for (Index strip = 0; strip < strips; ++strip) {
      const Range columns = piece(strip, kStrip, p);
      auto block = tile.shaped(columns.size, rows.size);
      read_block(table, rows, columns, standardiser, block);
      add_inner_products(own, b.middleRows(columns.first, columns.size), block);
    }
    for (Index i = 0; i < rows.size; ++i) own.col(i) *= table.weight(rows.first + i);
  });
  parallel_for_uneven(strips, pass.work(table), [&](Index strip, int) {
    const Range columns = piece(strip, kStrip, p);
    Matrix sum = Matrix::Zero(columns.size, b.cols());
    Tile tile;
    for (Index index = 0; index < pass.blocks(table); ++index) {
      const Range rows = piece(index, kHeight, table.rows);
      auto block = tile.shaped(columns.size, rows.size);
      read_block(table, rows, columns, standardiser, block);
      add_product(sum, block, scores.middleCols(rows.first, rows.size).transpose());
      if (index % 256 == 255) check_interrupt();
    }
    result.middleRows(columns.first, columns.size) = sum;
  });
}

// The same two passes for a table that is stored by columns, in tiles that lie along them.
void product_by_columns(const Table& table, const Standardiser& standardiser,
                        const ConstMatrixRef& b, MatrixRef result) {
  constexpr Index kStrip = 48, kHeight = 512;
  const Index p = table.columns, strips = divide_up(p, kStrip);
  const double work = Blocking{kHeight, 2.0 * b.cols()}.work(table);
  const auto for_each_tile = [&](Range columns, Tile& tile, auto&& body) {
    for (Index index = 0; index < divide_up(table.rows, kHeight); ++index) {
      const Range rows = piece(index, kHeight, table.rows);
      auto lanes = tile.shaped(rows.size, columns.size);
      read_lanes(table, rows, columns, standardiser, lanes);
      body(rows, lanes);
    }
  };
  const auto zero = [&] { return ProductSum{Matrix::Zero(table.rows, b.cols()), {}, {}}; };
  Matrix scores =
      parallel_sum(strips, work, table.rows * b.cols(), zero, [&](Index strip, ProductSum& sum) {
        const Range columns = piece(strip, kStrip, p);
        for_each_tile(columns, sum.tile, [&](Range rows, const ConstMatrixRef& lanes) {
          add_product(sum.product.middleRows(rows.first, rows.size), lanes,
                      b.middleRows(columns.first, columns.size));
        });
      }).product;
  for (Index row = 0; table.weights && row < table.rows; ++row)
    scores.row(row) *= table.weight(row);
  std::vector<Tile> tiles(thread_count(strips, work));
  parallel_for(strips, work, [&](Index strip, int thread) {
    const Range columns = piece(strip, kStrip, p);
    auto own = result.middleRows(columns.first, columns.size);
    own.setZero();
    for_each_tile(columns, tiles[thread], [&](Range rows, const ConstMatrixRef& lanes) {
      add_inner_products(own, lanes, scores.middleRows(rows.first, rows.size));
    });
  });
}

// The last column of a sum is that of the background.
void product_by_entries(const Table& table, const Standardiser& standardiser,
                        const ConstMatrixRef& b, MatrixRef result) {
  const Index p = table.columns, r = b.cols(), height = padded_height(r);
  const Vector& scale = standardiser.scale;
  const Vector listed = sparing_centre(standardiser.centre, scale.cwiseAbs2().cwiseInverse());
  const Vector background = listed - standardiser.centre;
  const SparseReader reader = SparseReader::centring(table, listed);
  Matrix directions = Matrix::Zero(height, p);
  directions.topRows(r) = (scale.asDiagonal() * b).transpose();
  const Vector common = product(directions, background);

  const auto zero = [&] { return ProductSum{Matrix::Zero(height, p + 1), {}, {}}; };
  const auto add = [&](Range rows, ProductSum& sum) {
    SparseRow row;
    Vector scores;
    for (Index i = rows.first; i < rows.first + rows.size; ++i) {
      reader.read(i, row);
      scores = common;
      add_gathered(scores.data(), directions, row.columns.data(), row.values.data(), row.size);
      scores *= table.weight(i);
      add_scattered(sum.product, scores.data(), row.columns.data(), row.values.data(), row.size);
      sum.product.col(p) += scores;
    }
  };
  const Matrix sums = reduce(table, {1024, 4.0 * r, 1.0 * height * p}, zero, add).product;
  result = sums.topLeftCorner(r, p).transpose();
  add_product(result, background, sums.col(p).transpose());
  result.array().colwise() *= scale.array();
}

void multiply_table(const Table& table, const Standardiser& standardiser, const ConstMatrixRef& b,
                    MatrixRef result) {
  const auto multiply = table.is_sparse()                   ? product_by_entries
                        : table.columns <= kWholeRowColumns ? product_by_rows
                        : table.stored_by_rows()            ? product_by_strips
                                                            : product_by_columns;
  multiply(table, standardiser, b, result);
}

struct ProductJob {
  static constexpr const char* kName = "product";
  using Result = Matrix;

  Matrix run(const Part& part) const {
    Matrix result(b.rows(), b.cols());
    multiply_table(part.table, standardiser, b, result);
    return result;
  }
  void fields(Archive& archive) { archive(standardiser.centre, standardiser.scale, b); }

  Standardiser standardiser;
  Matrix b;
};

}  // namespace

void multiply_by_rows(const Source& source, const Standardiser& standardiser,
                      const ConstMatrixRef& b, MatrixRef result) {
  // For wide rows, the job's copies of B and of the result would be much of a fit's memory.
  if (source.table()) return multiply_table(*source.table(), standardiser, b, result);
  result = source.reduce(ProductJob{standardiser, b});
}

}  // namespace loadstone
