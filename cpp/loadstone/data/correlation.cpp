#include "loadstone/data/correlation.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone {
namespace {

constexpr Index kAlwaysStoredColumns = 256;
constexpr Index kMostStoredColumns = 8192;
constexpr double kUsualProducts = 5;
// A block of whole rows stays in cache between its two products up to this width.
constexpr Index kWholeRowColumns = 1280;

// The matrix must not be larger than the table.
bool may_store(const Table& table) {
  return table.columns <= std::min(table.rows, kMostStoredColumns);
}

double product_work_per_cell(Index width) { return 4.0 * width + kReadWork; }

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
  result = reduce(table, {block_rows, 4.0 * b.cols()}, zero, [&](Range rows, ProductSum& sum) {
             auto block = sum.tile.shaped(p, rows.size);
             read_block(table, rows, {0, p}, standardiser, block);
             apply_root_weights(table, rows, block);
             sum.scores.setZero(b.cols(), rows.size);
             add_inner_products(sum.scores, b, block);
             add_product(sum.product, block, sum.scores.transpose());
           }).product;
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
  Matrix scores = parallel_sum(strips, work, zero, [&](Index strip, ProductSum& sum) {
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

}  // namespace

bool worth_storing(const Table& table, Index width) {
  return table.columns <= std::max(kAlwaysStoredColumns, 4 * width) ||
         (may_store(table) && table.columns <= kUsualProducts * product_work_per_cell(width));
}

Correlation::Correlation(const Moments& moments, const std::optional<Table>& table)
    : table_(table),
      standardiser_(standardiser_of(moments)),
      columns_(varying_columns(moments)),
      weight_(moments.weight) {
  if (moments.has_covariance()) store(moments);
}

Correlation Correlation::of_sample(const Table& sample) const {
  const Moments moments = compute_moments(sample, Second::diagonal);
  Correlation correlation;
  correlation.table_ = sample;
  correlation.standardiser_ = standardiser_of(moments);
  correlation.columns_ = columns_;
  correlation.weight_ = moments.weight;
  return correlation;
}

void Correlation::store(const Moments& moments) {
  const Vector scale = standardiser_.scale(columns_);
  matrix_.resize(size(), size());
  for (Index j = 0; j < size(); ++j) {
    const double* column = moments.covariance.col(columns_[j]).data();
    for (Index i = 0; i < size(); ++i) matrix_(i, j) = column[columns_[i]] * (scale[i] * scale[j]);
  }
  matrix_.diagonal().setOnes();
  if (reduction_.size() > 0) matrix_.diagonal() -= reduction_;
}

void Correlation::reduce_diagonal(const Vector& amounts) {
  reduction_ = amounts;
  if (is_stored()) matrix_.diagonal() = 1 - amounts.array();
}

const Matrix& Correlation::matrix() {
  if (!is_stored()) store(compute_moments(*table_, Second::full));
  return matrix_;
}

void Correlation::apply(const ConstMatrixRef& b, MatrixRef result) {
  if (!is_stored()) {
    const bool slow =
        work_on_rows_ > std::max(0.5 * size(), kUsualProducts * product_work_per_cell(b.cols()));
    if (!(slow && may_store(*table_))) {
      work_on_rows_ += product_work_per_cell(b.cols());
      return apply_from_rows(b, result);
    }
  }
  constexpr Index kStrip = 48;
  const Matrix& stored = matrix();
  parallel_for(divide_up(size(), kStrip), 2.0 * stored.size() * b.cols(), [&](Index strip, int) {
    const auto [first, count] = piece(strip, kStrip, size());
    result.middleRows(first, count) =
        inner_products(b, stored.middleCols(first, count)).transpose();
  });
}

void Correlation::apply_from_rows(const ConstMatrixRef& b, MatrixRef result) const {
  const Index p = table_->columns;
  const auto multiply = p <= kWholeRowColumns      ? product_by_rows
                        : table_->stored_by_rows() ? product_by_strips
                                                   : product_by_columns;
  if (size() == p) {
    multiply(*table_, standardiser_, b, result);
  } else {
    Matrix padded = Matrix::Zero(p, b.cols()), padded_result(p, b.cols());
    padded(columns_, Eigen::all) = b;
    multiply(*table_, standardiser_, padded, padded_result);
    result = padded_result(columns_, Eigen::all);
  }
  result /= weight_;
  if (reduction_.size() > 0) result -= reduction_.asDiagonal() * b;
}

}  // namespace loadstone
