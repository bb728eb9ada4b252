#include "loadstone/models/projection/projection.hpp"

#include <atomic>

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/kernels/lanes.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/validity.hpp"

namespace loadstone::projection {

namespace {

constexpr Index kStrip = 512;

struct Projecting {
  Tile tile;
  SparseRow row;
  Matrix results;
};

// Each of these leaves its results with a column for each row.

void project_entries(const SparseReader& reader, Range rows, const Matrix& directions,
                     Projecting& scratch) {
  for (Index i = 0; i < rows.size; ++i) {
    reader.read(rows.first + i, scratch.row);
    add_gathered(scratch.results.col(i).data(), directions, scratch.row.columns.data(),
                 scratch.row.values.data(), scratch.row.size);
  }
}

void project_cells(const Table& table, Range rows, const Standardiser& centring,
                   const Matrix& weights, const Matrix& directions, Projecting& scratch) {
  const Index p = table.columns, q = weights.cols();
  for (Index strip = 0; strip < divide_up(p, kStrip); ++strip) {
    const Range columns = piece(strip, kStrip, p);
    const auto by_rows = directions.middleCols(columns.first, columns.size);
    if (!table.stored_by_rows()) {
      auto lanes = scratch.tile.shaped(rows.size, columns.size);
      read_lanes(table, rows, columns, centring, lanes);
      add_product(scratch.results, by_rows, lanes.transpose());
      continue;
    }
    auto block = scratch.tile.shaped(columns.size, rows.size);
    read_block(table, rows, columns, centring, block);
    // Vectors lie along the longer side.
    if (q < 8 && p >= 24) {
      add_inner_products(scratch.results.topRows(q),
                         weights.middleRows(columns.first, columns.size), block);
    } else {
      add_product(scratch.results, by_rows, block);
    }
  }
}

}  // namespace

bool project(const Table& table, const Vector& centre, const Matrix& weights, const Vector& offset,
             const Output& output) {
  const Index p = table.columns, q = weights.cols();
  require_columns(p, weights.rows());
  require_columns(p, centre.size());
  if (q == 0) throw std::invalid_argument("The model has no components.");
  if (offset.size() > 0) require_columns(q, offset.size());
  factor::require_finite(centre, weights, offset);
  const Standardiser centring = Standardiser::centring(centre);
  Matrix directions = Matrix::Zero(padded_height(q), p);
  transpose(directions.topRows(q), weights);
  Vector start = Vector::Zero(directions.rows());
  if (offset.size() > 0) start.head(q) = offset;
  if (table.is_sparse()) add_product(start, directions, Vector(-centre));

  const SparseReader reader(table, {});
  const Index height = table.stored_by_rows() && p + q > 64 ? 24 : 128;
  std::atomic<bool> finite{true};
  map<Projecting>(table, {height, (2.0 + kReadWork / p) * q}, [&](Range rows, Projecting& scratch) {
    scratch.results.resize(start.size(), rows.size);
    scratch.results.colwise() = start;
    if (table.is_sparse()) {
      project_entries(reader, rows, directions, scratch);
    } else {
      project_cells(table, rows, centring, weights, directions, scratch);
    }
    if (!std::isfinite(scratch.results.row(0).sum())) finite = false;
    output.write_block(rows, scratch.results.topRows(q));
  });
  return finite;
}

}  // namespace loadstone::projection
