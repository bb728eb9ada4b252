#include "loadstone/models/kmeans/search.hpp"

#include <numeric>

#include "loadstone/base/progress.hpp"
#include "loadstone/data/sampling.hpp"
#include "loadstone/emission/spherical.hpp"
#include "loadstone/models/kmeans/exchanges.hpp"
#include "loadstone/models/mixture/moves.hpp"
#include "loadstone/solver/seeding.hpp"

namespace loadstone::kmeans {
namespace {

// Centres are first sought on this many rows for each, and then reviewed on this many times as
// many. With fewer, cutting a large cluster in two seems to pay more than finding a small one.
constexpr Index kRowsPerCentre = 64;
constexpr Index kReviewRatio = 6;
// A stream's sample is copied, so it has no more cells than this, if seeding has enough rows then.
constexpr Index kMostSampleCells = 20'000'000;
// Lloyd's steps before each round of exchanges. Their prices need no more.
constexpr int kStepsPerRound = 2;
// A round makes many exchanges, and two or three rounds are the rule.
constexpr int kMostRounds = 8;
// A move that gains less than this share of the inertia has failed.
constexpr double kLeastMoveGain = 1e-4;
// The exchanges leave the moves little to find. On real tables, going on after a first failure
// takes up to four times as long, for 0.6% of the inertia at most.
constexpr Index kMovePatience = 1;
// Below this share of the sum of squares, the inertia is lost in the rounding of a density.
constexpr double kLeastMovedShare = 1e-10;

// As for the start of a mixture.
Index seeding_size(Index columns, Index clusters) {
  const mixture::SearchPolicy& policy = mixture::kPolicy;
  return std::max(policy.kmeans_rows_per_centre * clusters,
                  std::min(policy.kmeans_rows, policy.sample_cells / columns));
}

Index search_size(Index columns, Index clusters) {
  return std::max(kRowsPerCentre * clusters, seeding_size(columns, clusters));
}

// A sample of more than half the rows would save too little.
Index thinned(Index rows, Index wanted) { return 2 * wanted > rows ? rows : wanted; }

// Lloyd's steps and exchanges, in turn. Returns the sums about the last centres.
ClusterSums improve(const Source& source, Centres& centres, Random& random) {
  ClusterSums sums = sum_clusters(source, centres);
  for (int round = 0; round < kMostRounds; ++round) {
    for (int step = 0; step < kStepsPerRound; ++step) {
      centres.points = sums.means(centres);
      sums = sum_clusters(source, centres);
    }
    if (!exchange_centres(source, centres, sums, random)) break;
  }
  return sums;
}

// Of `count` different rows, each drawn in proportion to its weight (Efraimidis and Spirakis).
Indices draw_rows(const Vector& weights, Index count, Random& random) {
  const Vector keys = weights.unaryExpr([&](double w) { return -std::log(random.uniform()) / w; });
  Indices order(keys.size());
  std::iota(order.begin(), order.end(), Index{0});
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](Index a, Index b) { return keys[a] < keys[b]; });
  order.resize(count);
  return order;
}

// Seeds are rows, with the columns' means in their holes.
Matrix seeds_of(const Search& search, const Table& table, Random& random) {
  const Table rows = filled(table, search.mean);
  if (search.seeding == Seeding::random) {
    return cells_of(select_rows(rows, draw_rows(row_weights(rows), search.clusters, random)));
  }
  const Index p = rows.columns;
  const Table few = sample_by_weight(rows, seeding_size(p, search.clusters), random);
  Matrix points(p, few.rows);
  read_block(few, Range{0, few.rows}, {0, p}, Standardiser::centring(search.mean), points);
  return kmeans_plus_plus(points, row_weights(few), search.clusters, random).colwise() +
         search.mean;
}

// `variance` is the inertia for each cell, so a gain of one nat a row is 2 / p of the inertia.
void move_centres(const Table& table, bool on_sample, double variance, const Vector& mean,
                  Centres& centres, Random& random) {
  using mixture::Pass;
  const Index count = centres.count();
  mixture::Problem problem;
  problem.hard_labels = true;
  problem.on_sample = on_sample;
  problem.row_weight = std::min(1.0, total_weight(table) / table.rows);
  mixture::State state{
      {table, &problem, Pass::exact, mixture::Supports(table.rows)},
      {Vector::Constant(count, 1.0 / count), emission::spherical(centres.points, variance, mean)},
      {}};
  const Pass pass = count >= mixture::kPolicy.pruned_components ? Pass::pruned : Pass::exact;
  state.evaluate(Pass::searching);
  replace_collapsed(state, pass, random);
  make_moves(state, pass, {kLeastMoveGain * table.columns / 2, kMovePatience}, random);
  for (Index k = 0; k < count; ++k) {
    centres.points.col(k) = state.mixture.emission->normal_approximation(k).mean;
  }
}

}  // namespace

Index sample_size(Index rows, Index columns, Index clusters) {
  const Index wanted =
      std::min(kReviewRatio * search_size(columns, clusters), kMostSampleCells / columns);
  return thinned(rows, std::max(wanted, seeding_size(columns, clusters)));
}

Centres Search::run(const Table& table, Random& random) const {
  if (clusters == 1) return {mean, origin};
  const Stage stage("searching for centres");
  const Table few =
      sample_by_weight(table, thinned(table.rows, search_size(table.columns, clusters)), random);
  Centres centres{seeds_of(*this, few, random), origin};
  const ClusterSums sums = improve(few, centres, random);
  if (const double inertia = sums.inertia(centres); inertia > kLeastMovedShare * sums.squares) {
    const double variance = inertia / (sums.weights.sum() * table.columns);
    move_centres(few, on_sample || few.rows < table.rows, variance, mean, centres, random);
  }
  improve(table, centres, random);
  return centres;
}

}  // namespace loadstone::kmeans
