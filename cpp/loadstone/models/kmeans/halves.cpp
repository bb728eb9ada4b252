#include "loadstone/models/kmeans/halves.hpp"

#include "loadstone/data/sampling.hpp"
#include "loadstone/models/kmeans/scores.hpp"

namespace loadstone::kmeans {
namespace {

// A thread copies at most this many cells of a cluster.
constexpr Index kMostHalvedCells = 250'000;
// Steps of the power method give a first cut, and steps of 2-means move it.
constexpr int kAxisSteps = 3;
constexpr int kCutSteps = 4;

Halves halve(const Table& rows, const Vector& centre, Random random) {
  Matrix points(rows.columns, rows.rows);
  read_block(filled(rows, centre), Range{0, rows.rows}, {0, rows.columns},
             Standardiser::centring(centre), points);
  const Vector weights = row_weights(rows) / total_weight(rows), mean = points * weights;
  points.colwise() -= mean;
  Vector places = Vector::NullaryExpr(rows.rows, [&] { return random.uniform() - 0.5; });
  for (int step = 0; step < kAxisSteps; ++step) {
    places = points.transpose() * (points * weights.cwiseProduct(places)).stableNormalized();
  }
  Halves halves;
  for (int step = 0; step < kCutSteps; ++step) {
    const Vector members = (places.array() > 0).select(weights, 0.0);
    const double share = members.sum();
    if (!(share > 0 && share < 1 - 1e-12)) break;
    // The rows' mean is zero, so one half's sum gives both means.
    const Vector sum = points * members, first = sum / share, second = -sum / (1 - share);
    halves.points.resize(rows.columns, 2);
    halves.points << centre + mean + first, centre + mean + second;
    halves.saving = sum.squaredNorm() / (share * (1 - share));
    places = (points.transpose() * (first - second)).array() -
             (first.squaredNorm() - second.squaredNorm()) / 2;
  }
  return halves;
}

}  // namespace

std::vector<Halves> halve_clusters(const Table& rows, const Centres& centres, Random& random) {
  const Index count = centres.count(), most = 2 + kMostHalvedCells / rows.columns;
  std::vector<Label> labels(rows.rows);
  score_rows(rows, centres, {labels.data(), {}});
  std::vector<Indices> members(count);
  for (Index row = 0; row < rows.rows; ++row) members[labels[row]].push_back(row);
  std::vector<Random> generators;
  for (Index k = 0; k < count; ++k) generators.push_back(random.split());

  std::vector<Halves> halves(count);
  const double work = (4 * (kAxisSteps + kCutSteps) + kReadWork) * rows.size();
  parallel_for_uneven(count, work, [&](Index k, int) {
    if (length(members[k]) < 2) return;
    const Table cluster = sample_by_weight(select_rows(rows, members[k]), most, generators[k]);
    halves[k] = halve(cluster, centres.points.col(k), generators[k]);
  });
  return halves;
}

}  // namespace loadstone::kmeans
