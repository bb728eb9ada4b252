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

// Below this many weights or rows, floats would gain little.
constexpr Index kFewestForFloats = 256;

// A faint component is a small difference of large terms, of which floats would keep few digits.
// Some rows from all over the table show whether there is one.
bool suits_floats(const Table& table, const Vector& centre, const Matrix& weights) {
  if (std::min(weights.size(), table.rows) < kFewestForFloats) return false;
  constexpr Index kProbes = 8;
  constexpr double kMostCancelled = 50, kLargestWeight = 1e18;
  Indices rows(kProbes);
  for (Index i = 0; i < kProbes; ++i) rows[i] = i * table.rows / kProbes;
  Matrix cells(table.columns, kProbes);
  read_block(table, {rows.data(), kProbes}, {0, table.columns}, Standardiser::centring(centre),
             cells);
  const Vector squares = cells.rowwise().squaredNorm();
  const Matrix results = inner_products(cells, weights);
  for (Index k = 0; k < weights.cols(); ++k) {
    const double size = weights.col(k).norm();
    const double terms = std::sqrt(weights.col(k).cwiseAbs2().dot(squares));
    if (size > kLargestWeight || (size > 0 && size < 1 / kLargestWeight)) return false;
    if (!(terms <= kMostCancelled * results.col(k).norm())) return false;
  }
  return true;
}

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
  if (wants_floats(table, {output}) && suits_floats(table, centre, weights)) {
    return Projector<float>(table, centre, weights, offset).run(output);
  }
  return Projector<double>(table, centre, weights, offset).run(output);
}

}  // namespace loadstone::projection
