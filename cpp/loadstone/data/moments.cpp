#include "loadstone/data/moments.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {
namespace {

constexpr Index kMomentRows = 128;
// Up to here each thread sums its own rows into its own p x p matrix. Beyond, they share one.
constexpr Index kPrivateGramColumns = 360;
// Above this density, dense tiles are the quicker way to a sparse table's products.
constexpr double kDenseGram = 0.15;

struct ShiftedSums {
  ShiftedSums(Index p, Second second) : first(Vector::Zero(p)) {
    products.setZero(p, second == Second::full ? p : 1);
  }
  void operator+=(const ShiftedSums& other) {
    first += other.first;
    products += other.products;
  }

  Vector first;
  Matrix products;  // the upper triangle, or the diagonal as one column
  Tile tile;
};

// Reads a tile, adds it to the first moments, and leaves it ready for the second.
void read_and_sum(const Table& table, Range rows, Range columns, const Standardiser& centring,
                  MatrixRef block, Vector& first) {
  read_block(table, rows, columns, centring, block);
  Eigen::Matrix<double, Eigen::Dynamic, 1, 0, 2 * kMomentRows> weights(rows.size);
  for (Index i = 0; i < rows.size; ++i) weights[i] = table.weight(rows.first + i);
  add_product(first.segment(columns.first, columns.size), block, weights);
  apply_root_weights(table, rows, block);
  // A table with holes should not cost a whole pass to find that out.
  const auto sums = first.segment(columns.first, columns.size);
  for (Index j = 0; std::isnan(sums.sum()) && j < columns.size; ++j) {
    if (!std::isfinite(sums[j])) throw NotFinite(columns.first + j);
  }
}

ShiftedSums sum_by_rows(const Table& table, const Standardiser& centring, Second second) {
  const bool tall_tiles = second == Second::diagonal && !table.stored_by_rows();
  const Index p = table.columns, width = second == Second::full ? p : tall_tiles ? 64 : 512;
  // Long rows are few, and short blocks of them leave a share for every thread.
  const double each = second == Second::full ? p : 4;
  return reduce(
      table,
      {tall_tiles ? 2 * kMomentRows
       : p > 4096 ? 16
                  : kMomentRows,
       each, p * each},
      [&] { return ShiftedSums(p, second); },
      [&](Range rows, ShiftedSums& sums) {
        for (Index index = 0; index < divide_up(p, width); ++index) {
          const Range columns = piece(index, width, p);
          auto block = sums.tile.shaped(columns.size, rows.size);
          read_and_sum(table, rows, columns, centring, block, sums.first);
          if (second == Second::full) {
            add_upper_gram(sums.products, block, lookahead(table, rows.next(), columns, 0.5 * p));
          } else {
            auto squares = sums.products.col(0).segment(columns.first, columns.size);
            for (Index i = 0; i < rows.size; ++i) squares += block.col(i).cwiseAbs2();
          }
        }
      });
}

// The threads share one matrix. They read a panel of rows, and then each takes tiles of the matrix.
ShiftedSums sum_by_tiles(const Table& table, const Standardiser& centring) {
  constexpr Index kHeight = 2 * kMomentRows;
  const Index p = table.columns, threads = thread_count(p, table.size() * p);
  // Many threads need more tiles, so smaller ones, and then a taller panel to be worth a wait.
  const Index width = 24 * std::clamp<Index>(p / (48 * std::sqrt(threads)), 1, 5);
  const Index count = divide_up(p, width), layers = std::clamp<Index>(2 * threads / count, 1, 16);
  const auto columns = [&](Index i) { return piece(i, width, p); };
  ShiftedSums sums(p, Second::full);
  std::vector<Private<Tile>> tiles(count * layers);
  std::vector<Vector> firsts(layers, Vector::Zero(p));
  for (Index top = 0; top < table.rows; top += layers * kHeight) {
    const Index height = std::min(layers * kHeight, table.rows - top);
    const Index filled = divide_up(height, kHeight);
    const auto block = [&](Index i, Index layer) {
      return tiles[i + count * layer].value.shaped(columns(i).size,
                                                   piece(layer, kHeight, height).size);
    };
    parallel_for_uneven(count * filled, kReadWork * p * height, [&](Index task, int) {
      const Index i = task % count, layer = task / count;
      const auto [first, size] = piece(layer, kHeight, height);
      read_and_sum(table, {top + first, size}, columns(i), centring, block(i, layer),
                   firsts[layer]);
    });
    parallel_for_uneven(count * count, 1.0 * p * p * height, [&](Index pair, int) {
      const Index i = pair % count, j = pair / count;
      auto target =
          sums.products.block(columns(i).first, columns(j).first, columns(i).size, columns(j).size);
      for (Index layer = 0; layer < filled; ++layer) {
        if (i < j) add_product(target, block(i, layer), block(j, layer).transpose());
        if (i == j) add_upper_gram(target, block(i, layer));
      }
    });
  }
  for (const Vector& first : firsts) sums.first += first;
  return sums;
}

// For the products, each task reads every row, and sums the columns that are its own.
ShiftedSums sum_stored_cells(const Table& table, const Vector& centre, Second second) {
  const Index p = table.columns;
  const SparseReader reader = SparseReader::centring(table, centre);
  const auto for_each_entry = [&](Range rows, SparseRow& row, auto&& body) {
    for (Index i = rows.first; i < rows.first + rows.size; ++i) {
      reader.read(i, row);
      for (Index e = 0; e < row.size; ++e) body(e, table.weight(i) * row.values[e]);
    }
  };
  const auto zero = [&] { return ShiftedSums(p, Second::diagonal); };
  ShiftedSums sums = reduce(table, {1024, 4, 2.0 * p}, zero, [&](Range rows, ShiftedSums& partial) {
    SparseRow row;
    for_each_entry(rows, row, [&](Index e, double weighted) {
      partial.first[row.columns[e]] += weighted;
      partial.products(row.columns[e]) += weighted * row.values[e];
    });
  });
  if (second == Second::diagonal || !sums.first.allFinite()) return sums;

  Matrix pairs = Matrix::Zero(p, p);
  const double work = Blocking{1, p * table.density}.work(table);
  const Index tasks = thread_count(p, work);
  parallel_for(tasks, work, [&](Index task, int) {
    SparseRow row;
    for (Index index = 0; index < divide_up(table.rows, 1024); ++index) {
      check_interrupt();
      for_each_entry(piece(index, 1024, table.rows), row, [&](Index e, double weighted) {
        if (row.columns[e] % tasks != task) return;
        double* column = pairs.col(row.columns[e]).data();
        for (Index f = 0; f < e; ++f) column[row.columns[f]] += weighted * row.values[f];
      });
    }
  });
  for (Index j = 0; j < p; ++j) pairs.col(j).head(j) += pairs.row(j).head(j).transpose();
  pairs.diagonal() = sums.products;
  sums.products = std::move(pairs);
  return sums;
}

Moments moments_about(const Table& table, const Vector& centre, Second second) {
  const Standardiser centring = Standardiser::centring(centre);
  const Index p = table.columns;
  const bool full = second == Second::full;
  ShiftedSums sums = table.is_sparse() && (!full || table.density < kDenseGram)
                         ? sum_stored_cells(table, centre, second)
                     : full && p > kPrivateGramColumns ? sum_by_tiles(table, centring)
                                                       : sum_by_rows(table, centring, second);
  require_usable(0 * sums.first);
  Moments moments;
  moments.weight = total_weight(table);
  const Vector shift = sums.first / moments.weight;
  moments.mean = centre + shift;
  if (second == Second::full) {
    moments.covariance = std::move(sums.products);
    for (Index j = 0; j < p; ++j) {
      auto upper = moments.covariance.col(j).head(j + 1);
      upper = upper / moments.weight - shift[j] * shift.head(j + 1);
      moments.covariance.row(j).head(j) = upper.head(j);
    }
    moments.variance = moments.covariance.diagonal();
  } else {
    moments.variance = sums.products / moments.weight - shift.cwiseAbs2();
  }
  require_usable(moments.variance);
  return moments;
}

Vector rough_centre(const Table& table) {
  Random random(0);
  const Matrix rows =
      cells_of(sample_rows(without_sequences(table), table.is_sparse() ? 8 : 1, 1, random));
  return (rows.array() == 0).rowwise().any().select(0.0, rows.col(0));
}

struct MomentsJob {
  static constexpr const char* kName = "moments";
  using Result = Moments;

  Moments run(const Part& part) const {
    const Vector centre = rough_centre(part.table);
    Moments moments = moments_about(part.table, centre, second);
    if (sparing_centre(moments.mean - centre, moments.variance).isZero(0)) return moments;
    return moments_about(part.table, sparing_centre(moments.mean, moments.variance), second);
  }
  void fields(Archive& archive) { archive(second); }

  Second second;
};

}  // namespace

Moments compute_moments(const Source& source, Second second) {
  Moments moments = source.reduce(MomentsJob{second});
  require_usable(moments.variance);
  return moments;
}

void Moments::operator+=(const Moments& other) {
  const double both = weight + other.weight, share = other.weight / both, rest = weight / both;
  const Vector gap = other.mean - mean, between = std::sqrt(rest * share) * gap;
  weight = both;
  mean += share * gap;
  variance = rest * variance + share * other.variance + between.cwiseAbs2();
  if (!has_covariance()) return;
  covariance = rest * covariance + share * other.covariance;
  add_product(covariance, between, between.transpose());
  variance = covariance.diagonal();
}

void require_usable(const Vector& variance) {
  for (Index j = 0; j < variance.size(); ++j) {
    if (!std::isfinite(variance[j]) || (variance[j] > 0 && variance[j] < 1e-280))
      throw NotFinite(j);
  }
}

Standardiser standardiser_of(const Moments& moments) {
  Standardiser standardiser{moments.mean, Vector::Zero(moments.mean.size())};
  for (Index j : varying_columns(moments)) {
    standardiser.scale[j] = 1 / std::sqrt(moments.variance[j]);
  }
  return standardiser;
}

Indices varying_columns(const Moments& moments) {
  Indices varying;
  for (Index j = 0; j < moments.mean.size(); ++j) {
    if (std::sqrt(moments.variance[j]) > kEpsilon * std::abs(moments.mean[j])) varying.push_back(j);
  }
  return varying;
}

}  // namespace loadstone
