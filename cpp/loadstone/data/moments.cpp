#include "loadstone/data/moments.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {
namespace {

// The rows of a block. Floats are as many bytes.
template <class T>
constexpr Index kMomentRows = kFloatTerms * sizeof(float) / sizeof(T);
// Up to here each thread sums its own rows into its own p x p matrix. Beyond, they share one.
constexpr Index kPrivateGramColumns = 360;
// Above this density, dense tiles are the quicker way to a sparse table's products.
constexpr double kDenseGram = 0.15;

// Floats that err by more than this have overflowed or underflowed.
constexpr double kLargestError = 1e-5;

struct ShiftedSums {
  ShiftedSums(Index p, Second second) : powers(Matrix::Zero(p, 2)) {
    if (second == Second::full) products.setZero(p, p);
  }
  void operator+=(const ShiftedSums& other) {
    powers += other.powers;
    products += other.products;
  }

  Matrix powers;    // columns: the sums, and the sums of squares
  Matrix products;  // the upper triangle
};

// Reads a tile, and adds it to the powers.
template <class T>
void read_and_sum(const Table& table, Range rows, Range columns, const Standardiser& centring,
                  RefOf<T> block, Matrix& powers) {
  read_block(table, rows, columns, centring, block);
  double weights[kFloatTerms];
  for (Index i = 0; table.weights && i < rows.size; ++i) weights[i] = table.weight(rows.first + i);
  add_powers(&powers(columns.first, 0), &powers(columns.first, 1), ConstRefOf<T>(block),
             table.weights ? weights : nullptr);
  // A table with holes should not cost a whole pass to find that out.
  const auto sums = powers.col(0).segment(columns.first, columns.size);
  if (std::isfinite(sums.sum())) return;
  for (Index j = 0; j < columns.size; ++j) {
    if (!std::isfinite(sums[j])) throw NotFinite(columns.first + j);
  }
}

// The same, and leaves it ready for its products. Floats have no weights.
template <class T>
void read_for_products(const Table& table, Range rows, Range columns, const Standardiser& centring,
                       RefOf<T> block, Matrix& powers) {
  read_and_sum<T>(table, rows, columns, centring, block, powers);
  if constexpr (std::is_same_v<T, double>) apply_root_weights(table, rows, block);
}

template <class T>
struct SumsAndTile : ShiftedSums {
  using ShiftedSums::ShiftedSums;
  TileOf<T> tile;
};

// Tiles lie along the storage, and stay in the first-level cache.
ShiftedSums sum_powers(const Table& table, const Standardiser& centring) {
  const Index p = table.columns, width = table.stored_by_rows() ? std::min<Index>(p, 512) : 16;
  const Index height = std::min<Index>(4096 / width, kFloatTerms);
  return reduce(
      table, {height, 4, 4.0 * p}, [&] { return SumsAndTile<double>(p, Second::diagonal); },
      [&](Range rows, SumsAndTile<double>& sums) {
        for (Index index = 0; index < divide_up(p, width); ++index) {
          const Range columns = piece(index, width, p);
          read_and_sum<double>(table, rows, columns, centring,
                               sums.tile.shaped(columns.size, rows.size), sums.powers);
        }
      });
}

template <class T>
ShiftedSums sum_by_rows(const Table& table, const Standardiser& centring) {
  const Index p = table.columns;
  return reduce(
      table, {kMomentRows<T>, 1.0 * p, 1.0 * p * p},
      [&] { return SumsAndTile<T>(p, Second::full); },
      [&](Range rows, SumsAndTile<T>& sums) {
        auto block = sums.tile.shaped(p, rows.size);
        read_for_products<T>(table, rows, {0, p}, centring, block, sums.powers);
        add_upper_gram(sums.products, block, lookahead(table, rows.next(), {0, p}, 0.5 * p));
      });
}

// The threads share one matrix. They read a panel of rows, and then each takes tiles of the matrix.
template <class T>
ShiftedSums sum_by_tiles(const Table& table, const Standardiser& centring) {
  constexpr Index kHeight = kFloatTerms, kStep = std::max<Index>(24, kTileHeight<T>);
  const Index p = table.columns, threads = thread_count(p, table.size() * p);
  // Many threads need more tiles, so smaller ones, and then a taller panel to be worth a wait.
  const Index width =
      kStep * std::clamp<Index>(p / (2 * kStep * std::sqrt(threads)), 1, 144 / kStep);
  const Index count = divide_up(p, width);
  const Index layers = std::clamp<Index>(2 * threads / count, sizeof(double) / sizeof(T), 16);
  const auto columns = [&](Index i) { return piece(i, width, p); };
  ShiftedSums sums(p, Second::full);
  std::vector<Private<TileOf<T>>> tiles(count * layers);
  std::vector<Matrix> powers(layers, sums.powers);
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
      read_for_products<T>(table, {top + first, size}, columns(i), centring, block(i, layer),
                           powers[layer]);
    });
    parallel_for_uneven(count * count, 1.0 * p * p * height, [&](Index pair, int) {
      const Index i = pair % count, j = count - 1 - pair / count;
      auto target =
          sums.products.block(columns(i).first, columns(j).first, columns(i).size, columns(j).size);
      for (Index layer = 0; layer < filled; ++layer) {
        if (i < j) add_product(target, block(i, layer), block(j, layer).transpose());
        if (i == j) add_upper_gram(target, block(i, layer));
      }
    });
  }
  for (const Matrix& some : powers) sums.powers += some;
  return sums;
}

template <class T>
ShiftedSums sum_products(const Table& table, const Standardiser& centring) {
  return table.columns > kPrivateGramColumns ? sum_by_tiles<T>(table, centring)
                                             : sum_by_rows<T>(table, centring);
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
      partial.powers(row.columns[e], 0) += weighted;
      partial.powers(row.columns[e], 1) += weighted * row.values[e];
    });
  });
  if (second == Second::diagonal || !sums.powers.col(0).allFinite()) return sums;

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
  sums.products = std::move(pairs);
  return sums;
}

// Given the sums about `centre`.
Moments moments_from(ShiftedSums sums, const Table& table, const Vector& centre) {
  require_usable(0 * sums.powers.col(0));
  Moments moments;
  moments.weight = total_weight(table);
  const Vector shift = sums.powers.col(0) / moments.weight;
  moments.mean = centre + shift;
  moments.variance = sums.powers.col(1) / moments.weight - shift.cwiseAbs2();
  require_usable(moments.variance);
  if (sums.products.size() == 0) return moments;
  Matrix& covariance = moments.covariance = std::move(sums.products);
  for (Index j = 0; j < table.columns; ++j) {
    auto upper = covariance.col(j).head(j + 1);
    upper = upper / moments.weight - shift[j] * shift.head(j + 1);
  }
  covariance.diagonal() = moments.variance;
  mirror_upper(covariance);
  return moments;
}

Moments moments_about(const Table& table, const Vector& centre, Second second) {
  const Standardiser centring = Standardiser::centring(centre);
  const bool full = second == Second::full;
  return moments_from(table.is_sparse() && (!full || table.density < kDenseGram)
                          ? sum_stored_cells(table, centre, second)
                      : full ? sum_products<double>(table, centring)
                             : sum_powers(table, centring),
                      table, centre);
}

Matrix some_rows(const Table& table, Index count) {
  Random random(0);
  return cells_of(sample_rows(without_sequences(table), count, 1, random));
}

Vector rough_centre(const Table& table) {
  const Matrix rows = some_rows(table, table.is_sparse() ? 8 : 1);
  return (rows.array() == 0).rowwise().any().select(0.0, rows.col(0));
}

// Returns nothing if floats cannot hold the products.
std::optional<Moments> moments_by_floats(const Table& table) {
  // Rounding grows with the distance from the centre, so that is the median of a few rows. As one
  // of the column's own values, it leaves whole numbers whole and constants zero.
  Matrix rows = some_rows(table, 15).transpose();
  require_usable(0 * rows.colwise().sum());
  for (auto column : rows.colwise()) std::sort(column.begin(), column.end());
  const Vector centre = rows.row(rows.rows() / 2);
  // A power of two brings each column near 1, and changes no digit.
  const Vector units =
      (rows.bottomRows(1) - rows.topRows(1)).transpose().unaryExpr([](double range) {
        return range > 0 ? std::ldexp(1.0, std::ilogb(range)) : 1.0;
      });
  try {
    ShiftedSums sums = sum_products<float>(table, {centre, units.cwiseInverse()});
    sums.powers.col(0).array() *= units.array();
    sums.powers.col(1).array() *= units.array().square();
    for (Index j = 0; j < units.size(); ++j) {
      sums.products.col(j).head(j + 1).array() *= units[j] * units.head(j + 1).array();
    }
    const Eigen::ArrayXd gaps = sums.products.diagonal() - sums.powers.col(1);
    Moments moments = moments_from(std::move(sums), table, centre);
    const Eigen::ArrayXd errors =
        (gaps == 0).select(0.0, gaps / (moments.weight * moments.variance.array()));
    if (!(errors.abs() < kLargestError).all()) return std::nullopt;
    moments.error = std::sqrt(errors.square().mean());
    // Squares that happen to be exact say nothing of the other products.
    if (!table.holds_bytes()) moments.error = std::max(moments.error, 1e-9);
    return moments;
  } catch (const NotFinite&) {
    return std::nullopt;  // doubles tell a hole from an overflow
  }
}

struct MomentsJob {
  static constexpr const char* kName = "moments";
  using Result = Moments;

  Moments run(const Part& part) const {
    const Table& table = part.table;
    if (second == Second::full && (precision == Precision::single || table.holds_bytes()) &&
        table.fits_floats() && gains_from_floats(table, table.columns)) {
      if (std::optional<Moments> moments = moments_by_floats(table)) return std::move(*moments);
    }
    const Vector centre = rough_centre(table);
    Moments moments = moments_about(table, centre, second);
    if (sparing_centre(moments.mean - centre, moments.variance).isZero(0)) return moments;
    return moments_about(table, sparing_centre(moments.mean, moments.variance), second);
  }
  void fields(Archive& archive) { archive(second, precision); }

  Second second;
  Precision precision;
};

}  // namespace

bool gains_from_floats(const Table& table, double work_per_cell) {
  // With less, the products take under half a millisecond, or less time than the reading.
  return !table.is_sparse() && !table.weights && !table.fill && work_per_cell >= 16 &&
         table.size() * work_per_cell > 5e7;
}

Moments compute_moments(const Source& source, Second second, Precision precision) {
  Moments moments = source.reduce(MomentsJob{second, precision});
  require_usable(moments.variance);
  return moments;
}

void Moments::operator+=(const Moments& other) {
  const double both = weight + other.weight, share = other.weight / both, rest = weight / both;
  const Vector gap = other.mean - mean, between = std::sqrt(rest * share) * gap;
  weight = both;
  error = std::max(error, other.error);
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
