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

// Below this many weights, floats would gain little.
constexpr Index kFewestForFloats = 256;

template <class T>
class Projector {
 public:
  Projector(const Table& table, const Vector& centre, const Matrix& weights, const Vector& offset)
      : table_(table),
        centring_(Standardiser::centring(centre)),
        reader_(table, {}),
        weights_(weights.cast<T>()) {
    constexpr Index kDenser = sizeof(double) / sizeof(T);
    const Index q = weights.cols();
    directions_.setZero(kDenser * padded_height(divide_up(q, kDenser)), table.columns);
    transpose(directions_.topRows(q), weights_);
    start_.setZero(directions_.rows());
    if (offset.size() > 0) start_.head(q) = offset.cast<T>();
    if (table.is_sparse()) add_product(start_, directions_, MatrixOf<T>(-centre.cast<T>()));
  }

  bool run(const Output& output) const {
    const Index p = table_.columns, q = weights_.cols();
    const Index height = table_.stored_by_rows() && p + q > 64 ? 24 : 128;
    std::atomic<bool> finite{true};
    map<Scratch>(table_, {height, (2.0 + kReadWork / p) * q}, [&](Range rows, Scratch& scratch) {
      scratch.results.resize(start_.size(), rows.size);
      scratch.results.colwise() = start_;
      table_.is_sparse() ? add_entries(rows, scratch) : add_cells(rows, scratch);
      if (!std::isfinite(scratch.results.row(0).sum())) finite = false;
      output.write_block(rows, scratch.results.topRows(q));
    });
    return finite;
  }

 private:
  struct Scratch {
    TileOf<T> tile;
    SparseRow row;
    MatrixOf<T> results;  // a column for each row
  };

  void add_entries([[maybe_unused]] Range rows, [[maybe_unused]] Scratch& scratch) const {
    if constexpr (std::is_same_v<T, double>) {
      for (Index i = 0; i < rows.size; ++i) {
        reader_.read(rows.first + i, scratch.row);
        add_gathered(scratch.results.col(i).data(), directions_, scratch.row.columns.data(),
                     scratch.row.values.data(), scratch.row.size);
      }
    }
  }

  void add_cells(Range rows, Scratch& scratch) const {
    const Index p = table_.columns, q = weights_.cols();
    for (Index strip = 0; strip < divide_up(p, kStrip); ++strip) {
      const Range columns = piece(strip, kStrip, p);
      const auto by_rows = directions_.middleCols(columns.first, columns.size);
      if (!table_.stored_by_rows()) {
        auto lanes = scratch.tile.shaped(rows.size, columns.size);
        read_lanes(table_, rows, columns, centring_, lanes);
        add_product(scratch.results, by_rows, lanes.transpose());
        continue;
      }
      auto block = scratch.tile.shaped(columns.size, rows.size);
      read_block(table_, rows, columns, centring_, block);
      Lookahead next = columns.first + kStrip < p ? lookahead(table_, rows, columns.next(), q)
                                                  : lookahead(table_, rows.next(), {0, kStrip}, q);
      // Vectors lie along the longer side.
      if (q < 8 && p >= 24) {
        add_inner_products(scratch.results.topRows(q),
                           weights_.middleRows(columns.first, columns.size), block,
                           std::move(next));
      } else {
        add_product(scratch.results, by_rows, block, std::move(next));
      }
    }
  }

  const Table& table_;
  Standardiser centring_;
  SparseReader reader_;
  MatrixOf<T> weights_, directions_;  // the second is the first, transposed and padded
  Eigen::Matrix<T, Eigen::Dynamic, 1> start_;
};

}  // namespace

bool project(const Table& table, const Vector& centre, const Matrix& weights, const Vector& offset,
             const Output& output) {
  const Index p = table.columns, q = weights.cols();
  require_columns(p, weights.rows());
  require_columns(p, centre.size());
  if (q == 0) throw std::invalid_argument("The model has no components.");
  if (offset.size() > 0) require_columns(q, offset.size());
  factor::require_finite(centre, weights, offset);
  if (wants_floats(table, {output}) && weights.size() >= kFewestForFloats) {
    return Projector<float>(table, centre, weights, offset).run(output);
  }
  return Projector<double>(table, centre, weights, offset).run(output);
}

}  // namespace loadstone::projection
