#include "loadstone/data/row_products.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/tall.hpp"

namespace loadstone {
namespace {

template <class T>
struct ProductSum {
  void operator+=(const ProductSum& other) { product += other.product; }
  Matrix product;
  MatrixOf<T> scores = {};
  TileOf<T> tile = {};
};

// So many times as many floats fit in a cache, and in a vector.
template <class T>
constexpr Index kDenser = sizeof(double) / sizeof(T);

// The matrix itself, or a copy in floats.
template <class T, class Dense>
decltype(auto) as(const Dense& matrix) {
  if constexpr (std::is_same_v<T, double>) {
    return (matrix);
  } else {
    return MatrixOf<T>(matrix.template cast<T>());
  }
}

// Each strip of a block is multiplied as soon as it is read, and again once its scores are whole.
template <class T>
void product_by_rows(const Table& table, const Standardiser& standardiser, const ConstMatrixRef& b,
                     MatrixRef result) {
  const Index p = table.columns, r = b.cols(), strips = divide_up(p, 256);
  const Index width = kTileHeight<T> * divide_up(p, kTileHeight<T> * strips);
  // Short runs down many columns are slow to fetch, so such a table gets taller blocks.
  const Index height = kDenser<T> * (!table.stored_by_rows() ? 128 : 72);
  MatrixOf<T> directions =
      MatrixOf<T>::Zero(kDenser<T> * padded_height(divide_up(r, kDenser<T>)), p);
  transpose(directions.topRows(r), as<T>(b));
  const auto zero = [&] { return ProductSum<T>{Matrix::Zero(p, r)}; };
  const auto add = [&](Range rows, ProductSum<T>& sum) {
    auto held = sum.tile.shaped(width, height * strips);
    const auto block = [&](Range columns) {
      return held.block(0, columns.first / width * height, columns.size, rows.size);
    };
    sum.scores.setZero(directions.rows(), rows.size);
    for (Index strip = 0; strip < divide_up(p, width); ++strip) {
      const Range columns = piece(strip, width, p);
      const bool more = columns.first + width < p;
      read_block(table, rows, columns, standardiser, block(columns));
      add_product(sum.scores, directions.middleCols(columns.first, columns.size), block(columns),
                  more ? lookahead(table, rows, columns.next(), r) : Lookahead());
    }
    for (Index i = 0; table.weights && i < rows.size; ++i)
      sum.scores.col(i) *= table.weight(rows.first + i);
    for (Index strip = divide_up(p, width) - 1; strip >= 0; --strip) {
      const Range columns = piece(strip, width, p);
      const Index bytes = sizeof(T) * held.outerStride() * rows.size;
      add_product(sum.product.middleRows(columns.first, columns.size), block(columns),
                  sum.scores.transpose(),
                  strip > 0 ? Lookahead(block({columns.first - width, width}).data(), bytes, 0, 1,
                                        1.0 * sizeof(T) / r)
                            : lookahead(table, rows.next(), {0, width}, r));
    }
  };
  result = reduce(table, {height, 4.0 * r, 1.0 * b.size()}, zero, add).product;
}

template <class T>
void combine(const Table& table, const Standardiser& standardiser, StridedOf<T> weights,
             MatrixRef result) {
  const Index r = result.cols(), height = kDenser<T> * (table.stored_by_rows() ? 48 : 128);
  for_each_strip(table.columns, (2.0 * r + kReadWork) * table.rows, [&](Range columns) {
    Matrix sum = Matrix::Zero(columns.size, r);
    TileOf<T> tile;
    for (Index index = 0; index < divide_up(table.rows, height); ++index) {
      const Range rows = piece(index, height, table.rows);
      auto block = tile.shaped(columns.size, rows.size);
      read_block(table, rows, columns, standardiser, block);
      StridedOf<T> block_weights = weights;
      block_weights.data += rows.first * block_weights.row_stride;
      add_product(sum, block, block_weights, lookahead(table, rows.next(), columns, r));
      if (index % 256 == 255) check_interrupt();
    }
    result.middleRows(columns.first, columns.size) = sum;
  });
}

// For long rows: first the scores Z B, then their products with Z, a strip of features to a task.
// It reads the table twice, but no thread needs a p x r sum of its own.
template <class T>
void product_by_strips(const Table& table, const Standardiser& standardiser,
                       const ConstMatrixRef& b, MatrixRef result) {
  const Index p = table.columns, r = b.cols();
  const Blocking pass{48, 2.0 * r};
  const Index blocks = pass.blocks(table), threads = thread_count(p, pass.work(table));
  const Index width = kDenser<T> * strip_height(p, pass.work(table)), strips = divide_up(p, width);
  // Many threads may have to share a block of rows.
  const Index shares = std::min(divide_up(4 * threads, blocks), strips);
  std::vector<Private<TileOf<T>>> tiles(threads);
  const auto& directions = as<T>(b);

  std::vector<Matrix> parts(shares, Matrix::Zero(r, table.rows));
  parallel_for(
      shares * blocks, pass.work(table),
      [&](Index task, int thread) {
        const Range rows = piece(task % blocks, pass.block_rows, table.rows);
        const Index share = task / blocks;
        for (Index strip = strips * share / shares; strip < strips * (share + 1) / shares;
             ++strip) {
          const Range columns = piece(strip, width, p);
          auto block = tiles[thread].value.shaped(columns.size, rows.size);
          read_block(table, rows, columns, standardiser, block);
          add_inner_products(parts[share].middleCols(rows.first, rows.size),
                             directions.middleRows(columns.first, columns.size), block,
                             lookahead(table, rows, columns.next(), r));
        }
      },
      threads);
  Matrix& scores = parts[0];
  for (Index share = 1; share < shares; ++share) scores += parts[share];
  for (Index row = 0; table.weights && row < table.rows; ++row)
    scores.col(row) *= table.weight(row);

  combine<T>(table, standardiser, as<T>(scores).transpose(), result);
}

// The same two passes for a table that is stored by columns, in tiles that lie along them.
template <class T>
void product_by_columns(const Table& table, const Standardiser& standardiser,
                        const ConstMatrixRef& b, MatrixRef result) {
  constexpr Index kStrip = 48, kHeight = 512 * kDenser<T>;
  const Index p = table.columns, strips = divide_up(p, kStrip);
  const double work = Blocking{kHeight, 2.0 * b.cols()}.work(table);
  const auto for_each_tile = [&](Range columns, TileOf<T>& tile, auto&& body) {
    for (Index index = 0; index < divide_up(table.rows, kHeight); ++index) {
      const Range rows = piece(index, kHeight, table.rows);
      auto lanes = tile.shaped(rows.size, columns.size);
      read_lanes(table, rows, columns, standardiser, lanes);
      const bool last = rows.first + kHeight >= table.rows;
      body(rows, lanes,
           lookahead(table, last ? Range{0, kHeight} : rows.next(), last ? columns.next() : columns,
                     b.cols()));
    }
  };
  const auto& directions = as<T>(b);
  const auto zero = [&] { return ProductSum<T>{Matrix::Zero(table.rows, b.cols())}; };
  const auto add_scores = [&](Index strip, ProductSum<T>& sum) {
    const Range columns = piece(strip, kStrip, p);
    for_each_tile(columns, sum.tile, [&](Range rows, const ConstRefOf<T>& lanes, Lookahead next) {
      add_product(sum.product.middleRows(rows.first, rows.size), lanes,
                  directions.middleRows(columns.first, columns.size), std::move(next));
    });
  };
  Matrix sums = parallel_sum(strips, work, table.rows * b.cols(), zero, add_scores).product;
  for (Index row = 0; table.weights && row < table.rows; ++row) sums.row(row) *= table.weight(row);
  const auto& scores = as<T>(sums);
  std::vector<Private<TileOf<T>>> tiles(thread_count(strips, work));
  parallel_for(strips, work, [&](Index strip, int thread) {
    const Range columns = piece(strip, kStrip, p);
    auto target = result.middleRows(columns.first, columns.size);
    target.setZero();
    for_each_tile(columns, tiles[thread].value,
                  [&](Range rows, const ConstRefOf<T>& lanes, Lookahead next) {
                    add_inner_products(target, lanes, scores.middleRows(rows.first, rows.size),
                                       std::move(next));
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

  const auto zero = [&] { return ProductSum<double>{Matrix::Zero(height, p + 1)}; };
  const auto add = [&](Range rows, ProductSum<double>& sum) {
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

// A block of whole rows stays in cache between its two products. If the rows are long, that pays
// only where every thread gets several blocks.
bool suits_whole_rows(const Table& table) {
  return table.columns <= 1280 || (table.stored_by_rows() && table.columns <= 6000 &&
                                   table.rows >= 600 * thread_count(table.rows, kInfinity));
}

template <class T>
void multiply_table(const Table& table, const Standardiser& standardiser, const ConstMatrixRef& b,
                    MatrixRef result) {
  const auto multiply = table.is_sparse()         ? product_by_entries
                        : suits_whole_rows(table) ? product_by_rows<T>
                        : table.stored_by_rows()  ? product_by_strips<T>
                                                  : product_by_columns<T>;
  multiply(table, standardiser, b, result);
}

struct ProductJob {
  static constexpr const char* kName = "product";
  using Result = Matrix;

  Matrix run(const Part& part) const {
    Matrix result(b.rows(), b.cols());
    multiply_table<double>(part.table, standardiser, b, result);
    return result;
  }
  void fields(Archive& archive) { archive(standardiser.centre, standardiser.scale, b); }

  Standardiser standardiser;
  Matrix b;
};

}  // namespace

void combine_rows(const Table& table, const Standardiser& standardiser, Strided weights,
                  MatrixRef result) {
  combine(table, standardiser, weights, result);
}

Matrix products_of_rows(const Table& table, const Standardiser& standardiser) {
  constexpr Index kStrip = 128;
  const Index n = table.rows, p = table.columns;
  const auto zero = [&] { return ProductSum<double>{Matrix::Zero(n, n)}; };
  const auto add = [&](Index strip, ProductSum<double>& sum) {
    const Range columns = piece(strip, kStrip, p);
    auto lanes = sum.tile.shaped(n, columns.size);
    read_lanes(table, Range{0, n}, columns, standardiser, lanes);
    add_upper_gram(sum.product, lanes);
  };
  const double work = (n + kReadWork) * table.size();
  return parallel_sum(divide_up(p, kStrip), work, n * n, zero, add)
      .product.selfadjointView<Eigen::Upper>();
}

void multiply_by_rows(const Source& source, const Standardiser& standardiser,
                      const ConstMatrixRef& b, MatrixRef result, Precision precision) {
  if (precision == Precision::single) {
    return multiply_table<float>(*source.table(), standardiser, b, result);
  }
  // For wide rows, the job's copies of B and of the result would be much of a fit's memory.
  if (source.table()) return multiply_table<double>(*source.table(), standardiser, b, result);
  result = source.reduce(ProductJob{standardiser, b});
}

}  // namespace loadstone
