#include "loadstone/data/moments.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone {
namespace {

constexpr Index kMomentRows = 128;
// Up to here each thread sums its own rows into its own p x p matrix. Beyond, they share one.
constexpr Index kPrivateGramColumns = 360;
constexpr Index kGramTileColumns = 120;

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
  return reduce(
      table, {tall_tiles ? 2 * kMomentRows : kMomentRows, second == Second::full ? 1.0 * p : 4.0},
      [&] { return ShiftedSums(p, second); },
      [&](Range rows, ShiftedSums& sums) {
        for (Index index = 0; index < divide_up(p, width); ++index) {
          const Range columns = piece(index, width, p);
          auto block = sums.tile.shaped(columns.size, rows.size);
          read_and_sum(table, rows, columns, centring, block, sums.first);
          if (second == Second::full) {
            add_upper_gram(sums.products, block);
          } else {
            auto squares = sums.products.col(0).segment(columns.first, columns.size);
            for (Index i = 0; i < rows.size; ++i) squares += block.col(i).cwiseAbs2();
          }
        }
      });
}

ShiftedSums sum_by_tiles(const Table& table, const Standardiser& centring) {
  const Index p = table.columns, count = divide_up(p, kGramTileColumns);
  ShiftedSums sums(p, Second::full);
  std::vector<Tile> tiles(count);
  for (Index panel = 0; panel < divide_up(table.rows, 2 * kMomentRows); ++panel) {
    const Range rows = piece(panel, 2 * kMomentRows, table.rows);
    const auto columns = [&](Index i) { return piece(i, kGramTileColumns, p); };
    const auto block = [&](Index i) { return tiles[i].shaped(columns(i).size, rows.size); };
    parallel_for_uneven(count, kReadWork * p * rows.size, [&](Index i, int) {
      read_and_sum(table, rows, columns(i), centring, block(i), sums.first);
    });
    parallel_for_uneven(count * count, 1.0 * p * p * rows.size, [&](Index pair, int) {
      const Index i = pair % count, j = pair / count;
      auto target =
          sums.products.block(columns(i).first, columns(j).first, columns(i).size, columns(j).size);
      if (i < j) add_product(target, block(i), block(j).transpose());
      if (i == j) add_upper_gram(target, block(i));
    });
  }
  return sums;
}

Moments moments_about(const Table& table, const Vector& centre, Second second) {
  const Standardiser centring = Standardiser::centring(centre);
  const Index p = table.columns;
  ShiftedSums sums = second == Second::full && p > kPrivateGramColumns
                         ? sum_by_tiles(table, centring)
                         : sum_by_rows(table, centring, second);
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
  const Table sample = sample_rows(table, 1, 1, random);
  Vector centre(table.columns);
  read_block(sample, Range{0, 1}, {0, table.columns},
             Standardiser::centring(Vector::Zero(table.columns)), centre);
  return centre;
}

}  // namespace

Moments compute_moments(const Table& table, Second second) {
  const Vector centre = rough_centre(table);
  Moments moments = moments_about(table, centre, second);
  const bool far =
      ((moments.mean - centre).array().square() > 1e3 * moments.variance.array()).any();
  if (far) return moments_about(table, moments.mean, second);
  return moments;
}

Moments merge(const Moments& a, const Moments& b) {
  Moments both;
  both.weight = a.weight + b.weight;
  const double share = b.weight / both.weight, rest = a.weight / both.weight;
  const Vector gap = b.mean - a.mean;
  both.mean = a.mean + share * gap;
  both.covariance = rest * a.covariance + share * b.covariance;
  const Vector between = std::sqrt(rest * share) * gap;
  add_product(both.covariance, between, between.transpose());
  both.variance = both.covariance.diagonal();
  return both;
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
