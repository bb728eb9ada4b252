#include "loadstone/models/sem/saturated.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/lanes.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/sem/patterns.hpp"

namespace loadstone::sem {
namespace {

// Calls body(block, G, z) for these blocks of the order. z has a column for each of its rows.
template <class Body>
void for_each_pattern(const Vector& mean, const Matrix& covariance, const Table& table,
                      const PatternOrder& order, Range blocks, Body&& body) {
  const Index p = mean.size();
  const Matrix directions = Matrix::Identity(p, p + 1);
  const double work = 8.0 * blocks.size * p * p * (p + 20);
  std::vector<Private<PatternBlock>> scratch(thread_count(blocks.size, work));
  parallel_for(blocks.size, work, [&](Index i, int thread) {
    PatternBlock& block = scratch[thread].value;
    block.read(table, order, blocks.first + i, mean, covariance, directions);
    Matrix z = inner_products(block.directions, block.deviations);
    z.row(p).setOnes();
    body(blocks.first + i, inner_products(block.directions, block.directions), std::move(z));
  });
}

void pack(const Matrix& symmetric, double* packed_entries) {
  for (Index a = 0; a < symmetric.rows(); ++a) {
    std::copy_n(symmetric.col(a).data(), a + 1, packed_entries + packed(a, 0));
  }
}

struct SaturatedJob {
  static constexpr const char* kName = "saturated information";
  using Result = Matrix;  // T

  Matrix run(const Part& part) const {
    constexpr Index kAtOnce = 128, kTile = 240;
    const Table& table = part.table;
    const PatternOrder order(table);
    const Index size = packed_size(mean.size() + 1), tiles = divide_up(size, kTile);
    Matrix sums(size, size);
    Tile left_tile, right_tile;
    for (Index index = 0; index < divide_up(order.size(), kAtOnce); ++index) {
      const Range blocks = piece(index, kAtOnce, order.size());
      auto left = left_tile.shaped(size, blocks.size), right = right_tile.shaped(size, blocks.size);
      for_each_pattern(mean, covariance, table, order, blocks,
                       [&](Index block, Matrix g, Matrix z) {
                         const RowIndices rows = order.rows(block);
                         apply_root_weights(table, rows, z);
                         Matrix e = -0.5 * z.bottomRows(1).squaredNorm() * g;
                         add_product(e, z, z.transpose());
                         pack(g, left.col(block - blocks.first).data());
                         pack(e, right.col(block - blocks.first).data());
                       });
      parallel_for_uneven(tiles, 2.0 * size * size * blocks.size, [&](Index task, int) {
        const auto [first, width] = piece(tiles - 1 - task, kTile, size);
        auto target = sums.block(0, first, first + width, width);
        if (index == 0) target.setZero();
        Matrix turned(blocks.size, width);
        for (const auto& [a, b] : {std::pair(&left, &right), std::pair(&right, &left)}) {
          transpose(turned, b->middleRows(first, width));
          add_product(target, a->topRows(first + width), turned);
        }
      });
    }
    mirror_upper(sums);
    return sums;
  }
  void fields(Archive& archive) { archive(mean, covariance); }

  Vector mean;
  Matrix covariance;
};

}  // namespace

void saturated_information(const Vector& mean, const Matrix& covariance, const Source& rows,
                           MatrixRef information) {
  const Matrix sums = rows.reduce(SaturatedJob{mean, covariance});
  const Index p = mean.size();
  const auto pair = [](Index a, Index b) { return packed(std::max(a, b), std::min(a, b)); };
  // For one a and c, the sums are in one column. The entries go to the columns of a.
  parallel_for_uneven(p + 1, kReadWork * information.size(), [&](Index a, int) {
    const Index count = std::min(a + 1, p);
    information.middleCols(packed(a, 0), count).setZero();
    for (Index other = 0; other <= p; ++other) {
      const double* column = sums.col(pair(a, other)).data();
      for (Index b = 0; b < count; ++b) {
        double* target = information.col(packed(a, b)).data();
        const double scale = a == b ? 0.5 : 1;
        // A variance's two terms are the same one, and its scale is a half.
        for (Index d = other < a ? a : 0; d <= (other == p ? p - 1 : p); ++d) {
          target[pair(other, d)] += scale * column[pair(b, d)];
        }
      }
    }
  });
}

void saturated_scores(const Vector& mean, const Matrix& covariance, const Table& table,
                      MatrixRef scores) {
  const Index p = mean.size();
  const PatternOrder order(table);
  scores.setZero();
  for_each_pattern(mean, covariance, table, order, {0, order.size()},
                   [&](Index block, Matrix g, Matrix z) {
                     const RowIndices rows = order.rows(block);
                     for (Index i = 0; i < rows.size; ++i) {
                       auto score = scores.col(rows[i]);
                       for (Index a = 0; a <= p; ++a) {
                         const Index count = std::min(a + 1, p);
                         score.segment(packed(a, 0), count) =
                             z(a, i) * z.col(i).head(count) - g.col(a).head(count);
                         if (a < p) score[packed(a, a)] /= 2;
                       }
                       score *= std::sqrt(table.weight(rows[i]));
                     }
                   });
}

}  // namespace loadstone::sem
