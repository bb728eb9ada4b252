#include "loadstone/models/kmeans/scores.hpp"

namespace loadstone::kmeans {
namespace {

struct InertiaJob {
  static constexpr const char* kName = "k-means inertia";
  using Result = double;
  double run(const Part& part) const { return score_rows(part.table, centres); }
  void fields(Archive& archive) { archive(centres); }

  Centres centres;
};

struct NearestDistanceJob {
  static constexpr const char* kName = "k-means distances";
  using Value = double;
  static constexpr double kUncounted = -1;

  std::vector<double> run(const Part& part) const {
    const NearestCentres nearest(part.table, centres);
    std::vector<double> values(part.table.rows);
    map<Neighbours>(part.table, nearest.blocking(), [&](Range rows, Neighbours& found) {
      nearest.find(rows, found);
      for (Index i = 0, row = rows.first; i < rows.size; ++i, ++row) {
        values[row] = part.table.weight(row) > 0
                          ? nearest.squared_distance(rows, i, found.labels[i], found)
                          : kUncounted;
      }
    });
    return values;
  }
  void fields(Archive& archive) { archive(centres); }

  Centres centres;
};

}  // namespace

double score_rows(const Table& table, const Centres& centres, const Outputs& outputs) {
  struct Sum {
    void operator+=(const Sum& more) { inertia += more.inertia; }
    double inertia = 0;
    Neighbours found;
    Lanes distances;
  };
  const NearestCentres nearest(table, centres);
  const auto add = [&](Range rows, Sum& sum) {
    Neighbours& found = sum.found;
    nearest.find(rows, found);
    for (Index i = 0; i < rows.size; ++i) {
      sum.inertia +=
          table.weight(rows.first + i) * nearest.squared_distance(rows, i, found.labels[i], found);
    }
    if (outputs.labels) std::copy_n(found.labels.begin(), rows.size, outputs.labels + rows.first);
    if (!outputs.distances) return;
    sum.distances.setZero(kLanes, centres.count());
    for (Index k = 0; k < centres.count(); ++k) {
      for (Index i = 0; i < rows.size; ++i) {
        sum.distances(i, k) = nearest.squared_distance(rows, i, k, found);
      }
    }
    sum.distances = sum.distances.cwiseSqrt();
    outputs.distances.write(rows, sum.distances);
  };
  return reduce(table, nearest.blocking(), [] { return Sum(); }, add).inertia;
}

double inertia(const Source& source, const Centres& centres) {
  return source.reduce(InertiaJob{centres});
}

std::vector<double> squared_distances(const Source& source, const Centres& centres) {
  std::vector<double> values = source.map(NearestDistanceJob{centres});
  values.erase(std::remove(values.begin(), values.end(), NearestDistanceJob::kUncounted),
               values.end());
  return values;
}

}  // namespace loadstone::kmeans
