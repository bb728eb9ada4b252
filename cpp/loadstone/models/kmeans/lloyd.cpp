#include "loadstone/models/kmeans/lloyd.hpp"

#include <utility>

#include "loadstone/models/kmeans/scores.hpp"

namespace loadstone::kmeans {
namespace {

constexpr Label kUnlabelled = -1;
// Enough that the rows in doubt among them fill the lanes.
constexpr Index kRowsSifted = 40 * kLanes;
// What is left of a cell's weight when all of it is missing is rounding, far below this share.
constexpr double kLeastObservedShare = 1e-10;
// An inertia below this share of the sum of squares has lost six digits.
constexpr double kLeastInertiaShare = 1e-6;

ClusterSums no_cluster_sums(const Centres& centres) {
  const Index count = centres.count();
  return {Vector::Zero(count), Vector::Zero(count), Matrix::Zero(centres.points.rows(), count), {}};
}

// A negative weight takes the row out.
void add_to_cluster(const Neighbours& found, Index i, Label k, double weight, ClusterSums& sums) {
  sums.rows[k] += weight > 0 ? 1 : -1;
  sums.weights[k] += weight;
  sums.squares += weight * found.lengths[i];
  if (found.is_sparse) {
    const SparseRow& row = found.entries[i];
    for (Index e = 0; e < row.size; ++e) sums.cells(row.columns[e], k) += weight * row.values[e];
  } else {
    sums.cells.col(k) += weight * found.cells.col(i);
  }
  for (Index j : found.holes[i]) {
    if (sums.missing.size() == 0) sums.missing.setZero(sums.cells.rows(), sums.cells.cols());
    sums.missing(j, k) += weight;
  }
}

// How much of its lead a row of each cluster may have lost.
Vector lost_leads(const Matrix& before, const Matrix& after) {
  Vector moves = (after - before).colwise().norm();
  Index fastest;
  const double largest = moves.maxCoeff(&fastest);
  Vector lost = moves.array() + largest;
  moves[fastest] = 0;
  lost[fastest] = largest + moves.maxCoeff();
  return lost;
}

// What stays beside a part. It holds the centres that it is true of, so it is never out of date.
struct Assignment {
  bool suits(const Table& table, const Centres& next) const {
    return length(labels) == table.rows && centres.count() == next.count() &&
           centres.origin == next.origin;
  }
  void move_to(const Centres& next, const Table& table);

  Centres centres;
  std::vector<Label> labels;
  std::vector<double> leads;
  ClusterSums sums;
};

void Assignment::move_to(const Centres& next, const Table& table) {
  if (!suits(table, next)) {
    *this = {next, std::vector<Label>(table.rows, kUnlabelled), std::vector<double>(table.rows),
             no_cluster_sums(next)};
  } else if (centres.points == next.points) {
    return;
  }
  struct Changes {
    void operator+=(const Changes& more) { sums += more.sums; }
    ClusterSums sums;
    Neighbours found;
    Indices in_doubt;
  };
  const NearestCentres nearest(table, next);
  const auto relabel = [&](RowIndices rows, Changes& changes) {
    Neighbours& found = changes.found;
    nearest.find(rows, found);
    for (Index i = 0; i < rows.size; ++i) {
      const Index row = rows[i];
      const Label before = std::exchange(labels[row], found.labels[i]);
      leads[row] = found.lead[i];
      const double weight = table.weight(row);
      if (weight == 0 || length(found.holes[i]) == table.columns) continue;
      changes.sums.farthest = std::max(changes.sums.farthest, found.nearest[i]);
      if (before == labels[row]) continue;
      if (before != kUnlabelled) add_to_cluster(found, i, before, -weight, changes.sums);
      add_to_cluster(found, i, labels[row], weight, changes.sums);
    }
  };
  const Vector lost = lost_leads(centres.points, next.points);
  const auto sift = [&](Range range, Changes& changes) {
    Indices& in_doubt = changes.in_doubt;
    in_doubt.resize(range.size);
    Index count = 0;
    for (Index row = range.first; row < range.first + range.size; ++row) {
      if (labels[row] != kUnlabelled) leads[row] -= lost[labels[row]];
      in_doubt[count] = row;
      count += !(leads[row] > 0);
    }
    const RowIndices rows = count == range.size ? range : RowIndices(in_doubt.data(), count);
    for (Index block = 0; block < divide_up(count, kLanes); ++block) {
      relabel(rows.some(piece(block, kLanes, count)), changes);
    }
  };
  Blocking blocking = nearest.blocking(next.points.size());
  blocking.block_rows = kRowsSifted;
  sums.farthest = 0;
  sums +=
      reduce(table, blocking, [&] { return Changes{no_cluster_sums(next), {}, {}}; }, sift).sums;
  centres = next;
}

// Calls use(assignment). A pass that fails leaves nothing beside the part.
template <class Use>
auto with_assignment(const Part& part, const Centres& centres, Use&& use) {
  Assignment assignment = std::exchange(part.cached<Assignment>(), {});
  assignment.move_to(centres, part.table);
  auto result = use(assignment);
  // Many small parts would each hold sums and centres that are larger than their labels.
  if (part.number == 0 || centres.points.size() <= part.table.rows) {
    part.cache = std::move(assignment);
  }
  return result;
}

struct ClusterSumsJob {
  static constexpr const char* kName = "k-means sums";
  using Result = ClusterSums;
  ClusterSums run(const Part& part) const {
    return with_assignment(part, centres, [](const Assignment& found) { return found.sums; });
  }
  void fields(Archive& archive) { archive(centres); }

  Centres centres;
};

struct LabelsJob {
  static constexpr const char* kName = "k-means labels";
  using Value = Label;
  std::vector<Label> run(const Part& part) const {
    return with_assignment(part, centres, [](const Assignment& found) { return found.labels; });
  }
  void fields(Archive& archive) { archive(centres); }

  Centres centres;
};

}  // namespace

void ClusterSums::operator+=(const ClusterSums& more) {
  rows += more.rows;
  weights += more.weights;
  cells += more.cells;
  squares += more.squares;
  farthest = std::max(farthest, more.farthest);
  if (missing.size() == 0) {
    missing = more.missing;
  } else if (more.missing.size() > 0) {
    missing += more.missing;
  }
}

Matrix ClusterSums::means(const Centres& centres) const {
  Matrix means = centres.points;
  for (Index k = 0; k < centres.count(); ++k) {
    for (Index j = 0; rows[k] > 0 && j < cells.rows(); ++j) {
      const double observed = weights[k] - (missing.size() > 0 ? missing(j, k) : 0);
      if (observed <= kLeastObservedShare * weights[k]) continue;
      means(j, k) = centres.origin[j] + cells(j, k) / observed;
    }
  }
  return means;
}

double ClusterSums::pooled_variance() const {
  Eigen::ArrayXd observed = Eigen::ArrayXd::Constant(cells.rows(), weights.sum());
  if (missing.size() > 0) observed -= missing.array().rowwise().sum();
  const Eigen::ArrayXd totals = cells.rowwise().sum();
  return (squares - (observed > 0).select(totals * (totals / observed), 0.0).sum()) /
         observed.sum();
}

double ClusterSums::inertia(const Centres& centres) const {
  const Matrix offsets = centres.points.colwise() - centres.origin;
  double total = squares - 2 * offsets.cwiseProduct(cells).sum() +
                 offsets.colwise().squaredNorm().dot(weights);
  if (missing.size() > 0) total -= offsets.cwiseAbs2().cwiseProduct(missing).sum();
  return total;
}

ClusterSums sum_clusters(const Source& source, const Centres& centres) {
  return source.reduce(ClusterSumsJob{centres});
}

double inertia(const Source& source, const Centres& centres, const ClusterSums& sums) {
  const double quick = sums.inertia(centres);
  return quick >= kLeastInertiaShare * sums.squares ? quick : inertia(source, centres);
}

std::vector<Label> labels_of(const Source& source, const Centres& centres) {
  return source.map(LabelsJob{centres});
}

}  // namespace loadstone::kmeans
