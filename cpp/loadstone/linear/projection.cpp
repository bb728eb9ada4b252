#include "loadstone/linear/projection.hpp"

#include <atomic>

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/linalg/lanes.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone::linear {

bool project(const Table& table, const Vector& centre, const Matrix& weights,
             const Output& output) {
  struct Scratch {
    Tile tile;
    SparseRow row;
    Matrix results;
  };
  constexpr Index kStrip = 512;
  const Index p = table.columns, q = weights.cols();
  require_columns(p, weights.rows());
  const Standardiser centring = Standardiser::centring(centre);
  Matrix directions;
  Vector background;
  if (table.is_sparse()) {
    directions.setZero(padded_height(q), p);
    directions.topRows(q) = weights.transpose();
    background = product(directions, -centre);
  }
  const SparseReader reader(table, {});

  std::atomic<bool> finite{true};
  map<Scratch>(table, {kLanes, 2.0 * q}, [&](Range rows, Scratch& own) {
    own.results.setZero(rows.size, q);
    for (Index i = 0; table.is_sparse() && i < rows.size; ++i) {
      reader.read(rows.first + i, own.row);
      Vector sum = background;
      add_gathered(sum.data(), directions, own.row.columns.data(), own.row.values.data(),
                   own.row.size);
      own.results.row(i) = sum.head(q);
    }
    for (Index strip = 0; !table.is_sparse() && strip < divide_up(p, kStrip); ++strip) {
      const Range columns = piece(strip, kStrip, p);
      auto lanes = own.tile.shaped(rows.size, columns.size);
      read_lanes(table, rows, columns, centring, lanes);
      add_product(own.results, lanes, weights.middleRows(columns.first, columns.size));
    }
    if (!std::isfinite(own.results.col(0).sum())) finite = false;
    output.write(rows, own.results);
  });
  return finite;
}

}  // namespace loadstone::linear
