#include "loadstone/models/kmeans/exchanges.hpp"

#include "loadstone/data/sampling.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/kmeans/halves.hpp"
#include "loadstone/models/kmeans/scores.hpp"
#include "loadstone/solver/seeding.hpp"

namespace loadstone::kmeans {
namespace {

// Of few rows, one in 8 counts as far. Of many, 16 for each cluster do, or one in 32 if that is
// more: a missed group is seldom larger. They are copied, so their cells are limited too.
Index far_row_count(Index rows, Index columns, Index clusters) {
  constexpr Index kMostCells = 1'000'000;
  return 1 + std::min({rows / 8, std::max(16 * (clusters + 8), rows / 32), kMostCells / columns});
}

// Cuts see this many rows for each cluster. A stream's are copied, so their cells are limited too.
constexpr Index kHalvedRowsPerCluster = 2048;
constexpr Index kMostSampledCells = 8'000'000;
// A cut of one round cluster fits the noise of its rows, and so seems to save up to this many times
// what it does. An exchange is sure only if it pays all the same.
constexpr double kSureRatio = 1.5;
// Failing that, one is tried that saves this share of its cost, and judged after these steps.
constexpr double kHopefulRatio = 0.4;
constexpr int kHopefulSteps = 2;
// Rounding must not decide whether an exchange has paid.
constexpr double kLeastExchangeGain = 1e-8;
// Each round grows a few more newcomers than there are clusters, but no more than this.
constexpr Index kMostNewcomers = 96;
// A first step finds a group, and two more gather it.
constexpr int kGrowingSteps = 3;

// The places of the `count` largest values above `floor`, in ascending order.
Indices places_of_largest(const std::vector<double>& values, double floor, Index count) {
  Indices places;
  for (Index i = 0; i < length(values); ++i) {
    if (values[i] > floor) places.push_back(i);
  }
  if (length(places) <= count) return places;
  std::nth_element(places.begin(), places.begin() + count, places.end(), [&](Index a, Index b) {
    return values[a] > values[b] || (values[a] == values[b] && a < b);
  });
  places.resize(count);
  std::sort(places.begin(), places.end());
  return places;
}

// Each goes to the mean of the far rows that are nearer to it than to their centres.
struct Newcomers {
  Newcomers(const FarRows& far, const Vector& origin, Index count, Random& random) {
    const Matrix rows = far.points.colwise() - origin;
    const Vector slack = far.squared_distances - rows.colwise().squaredNorm().transpose();
    points = kmeans_plus_plus(rows, far.weights.cwiseProduct(far.squared_distances), count, random);
    for (int step = 0;; ++step) {
      savings = (2 * inner_products(rows, points)).colwise() + slack;
      savings.rowwise() -= points.colwise().squaredNorm();
      if (step == kGrowingSteps) break;
      const Matrix members =
          far.weights.asDiagonal() * (savings.array() > 0).cast<double>().matrix();
      const Matrix sums = product(rows, members);
      for (Index t = 0; t < count; ++t) {
        if (const double weight = members.col(t).sum(); weight > 0)
          points.col(t) = sums.col(t) / weight;
      }
    }
    points.colwise() += origin;
    savings = far.weights.asDiagonal() * savings.cwiseMax(0.0);
  }

  // The others can no longer save what this one has.
  void spend(Index t) { savings = (savings.colwise() - Vector(savings.col(t))).cwiseMax(0.0); }

  Matrix points;
  Matrix savings;  // of inertia, for each far row and newcomer
};

struct Merger {
  double cost = kInfinity;
  Index kept = 0, freed = 0;
};

// The cheapest for each cluster, in order of cost.
std::vector<Merger> cheapest_mergers(const Matrix& points, const Vector& weights) {
  std::vector<Merger> mergers(points.cols());
  parallel_for(points.cols(), 3.0 * points.size() * points.cols(), [&](Index a, int) {
    for (Index b = 0; b < points.cols(); ++b) {
      if (a == b || weights[b] == 0) continue;
      const double cost = weights[a] * (weights[b] / (weights[a] + weights[b])) *
                          (points.col(a) - points.col(b)).squaredNorm();
      if (cost < mergers[a].cost) mergers[a] = {cost, std::min(a, b), std::max(a, b)};
    }
  });
  std::stable_sort(mergers.begin(), mergers.end(),
                   [](const Merger& a, const Merger& b) { return a.cost < b.cost; });
  return mergers;
}

// The prices of exchanges. Its methods return the centres after some.
struct Market {
  // Each cluster takes part in one at most.
  Matrix after_sure_exchanges(Newcomers newcomers) const {
    Matrix after = points;
    Vector cut_savings =
        Vector::NullaryExpr(weights.size(), [&](Index k) { return weights[k] * halves[k].saving; });
    std::vector<bool> changed(weights.size());
    for (const Merger& merger : mergers) {
      if (changed[merger.kept] || changed[merger.freed]) continue;
      cut_savings[merger.kept] = cut_savings[merger.freed] = 0;
      Index newcomer, cut;
      const double by_newcomer = newcomers.savings.colwise().sum().maxCoeff(&newcomer);
      const double by_cut = cut_savings.maxCoeff(&cut);
      if (!(std::max(by_newcomer, by_cut) > kSureRatio * merger.cost)) break;
      merge(merger, after);
      changed[merger.kept] = changed[merger.freed] = true;
      if (by_cut > by_newcomer) {
        after(Eigen::all, Indices{cut, merger.freed}) = halves[cut].points;
        changed[cut] = true;
        cut_savings[cut] = 0;
      } else {
        after.col(merger.freed) = newcomers.points.col(newcomer);
        newcomers.spend(newcomer);
      }
    }
    return after;
  }

  // A newcomer has seen only the far rows of its group, so it saves more than it seems to.
  Matrix after_hopeful_newcomer(const Newcomers& newcomers) const {
    const Merger& merger = mergers[0];
    Matrix after = points;
    Index best;
    if (newcomers.savings.colwise().sum().maxCoeff(&best) > kHopefulRatio * merger.cost) {
      merge(merger, after);
      after.col(merger.freed) = newcomers.points.col(best);
    }
    return after;
  }

  // Two groups that share a centre have lost rows to their neighbours, so a cut saves more than it
  // seems to. The cluster that saves most for each row is the likeliest to be two.
  Matrix after_hopeful_cut() const {
    const Merger& merger = mergers[0];
    std::optional<Index> cut;
    for (Index k = 0; k < weights.size(); ++k) {
      if (k == merger.kept || k == merger.freed) continue;
      if (!(weights[k] * halves[k].saving > kHopefulRatio * merger.cost)) continue;
      if (!cut || halves[k].saving > halves[*cut].saving) cut = k;
    }
    Matrix after = points;
    if (!cut) return after;
    merge(merger, after);
    after(Eigen::all, Indices{*cut, merger.freed}) = halves[*cut].points;
    return after;
  }

  void merge(const Merger& merger, Matrix& after) const {
    const double share = weights[merger.freed] / (weights[merger.kept] + weights[merger.freed]);
    after.col(merger.kept) += share * (after.col(merger.freed) - after.col(merger.kept));
  }

  const Matrix& points;
  Vector weights;
  std::vector<Merger> mergers;
  std::vector<Halves> halves;
};

}  // namespace

FarRows::FarRows(const Source& source, const Centres& centres, Index most) {
  const std::vector<double> distances = kmeans::squared_distances(source, centres);
  const Indices ranks = places_of_largest(distances, centres.rounding(), most);
  if (ranks.empty()) return;
  const Table rows = source.take(ranks);
  points = cells_of(rows);
  weights = row_weights(rows);
  squared_distances = Vector::Map(distances.data(), length(distances))(ranks);
  if (!points.hasNaN()) return;
  std::vector<Label> labels(rows.rows);
  score_rows(rows, centres, {labels.data(), {}});
  points = points.array().isNaN().select(centres.points(Eigen::all, labels), points);
}

bool exchange_centres(const Source& source, Centres& centres, ClusterSums& sums, Random& random) {
  const Index count = centres.count(), p = source.columns();
  const FarRows far(source, centres, far_row_count(static_cast<Index>(sums.rows.sum()), p, count));
  if (far.weights.size() == 0) return false;
  const Newcomers newcomers(
      far, centres.origin, std::min(far.weights.size(), std::min<Index>(count + 4, kMostNewcomers)),
      random);
  const Index wanted = std::min(kHalvedRowsPerCluster * count, 2 + kMostSampledCells / p);
  const Market market{centres.points, sums.sizes(), cheapest_mergers(centres.points, sums.sizes()),
                      halve_clusters(sample_by_weight(source, wanted, random), centres, random)};

  const double to_beat = inertia(source, centres, sums) * (1 - kLeastExchangeGain);
  const auto pays = [&](Matrix points, int steps) {
    if (points == centres.points) return false;
    Centres trial{std::move(points), centres.origin};
    ClusterSums trial_sums = sum_clusters(source, trial);
    while (!(inertia(source, trial, trial_sums) < to_beat)) {
      if (steps-- == 0) return false;
      trial.points = trial_sums.means(trial);
      trial_sums = sum_clusters(source, trial);
    }
    centres = std::move(trial);
    sums = std::move(trial_sums);
    return true;
  };
  return pays(market.after_sure_exchanges(newcomers), 0) ||
         pays(market.after_hopeful_newcomer(newcomers), kHopefulSteps) ||
         pays(market.after_hopeful_cut(), kHopefulSteps);
}

}  // namespace loadstone::kmeans
