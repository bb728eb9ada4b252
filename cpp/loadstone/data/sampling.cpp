#include "loadstone/data/sampling.hpp"

namespace loadstone {
namespace {

// A uniform sample is good enough if no weight is more than this many times their mean.
constexpr double kMostEvenWeight = 4;

struct RowWeightsJob {
  static constexpr const char* kName = "row weights";
  using Value = double;
  std::vector<double> run(const Part& part) const {
    const Vector weights = row_weights(part.table);
    return {weights.begin(), weights.end()};
  }
  void fields(Archive&) {}
};

// Those of the counted rows, or none if they are even enough.
std::vector<double> uneven_weights(const Source& source, double mean) {
  // Neither counts nor rescaled sampling weights have the mean 1 unless they are all equal.
  if (source.table() ? !source.table()->weights : mean == 1) return {};
  std::vector<double> weights = source.map(RowWeightsJob{});
  weights.erase(std::remove(weights.begin(), weights.end(), 0.0), weights.end());
  if (*std::max_element(weights.begin(), weights.end()) <= kMostEvenWeight * mean) return {};
  return weights;
}

}  // namespace

WeightedSample::WeightedSample(const Source& source, Index count, Random& random) {
  const Index rows = source.counted_rows();
  const double mean = count < rows ? source.weight() / rows : 0;
  std::vector<double> given;
  if (mean > 0) given = uneven_weights(source, mean);
  if (given.empty()) {
    ranks = sample_ranks(rows, count, 1, random);
    return;
  }
  // The chances lie end to end, and each unit of their length picks one row. Rows that are sure to
  // be picked take no length, so the others' chances are raised to fill the sample.
  const double share = static_cast<double>(count) / rows;
  const auto chance_of = [&](double weight) { return share * (1 + weight / mean) / 2; };
  double length_left = 0, picks_left = count;
  for (double weight : given) {
    const double chance = chance_of(weight);
    length_left += chance < 1 ? chance : 0;
    picks_left -= chance >= 1;
  }
  const double raise = picks_left / length_left;
  double reached = 0, unit = 0, next = random.uniform();
  for (Index rank = 0; rank < rows; ++rank) {
    const double chance = std::min(raise * chance_of(given[rank]), 1.0);
    if (chance < 1) {
      if ((reached += chance) < next) continue;
      next = ++unit + random.uniform();
    }
    ranks.push_back(rank);
    weights.push_back(given[rank] * share / chance);
  }
}

Table WeightedSample::reweighted(Table taken) const {
  if (weights.empty()) return taken;
  struct Held {
    std::shared_ptr<const void> cells;
    std::vector<double> weights;  // one for each row of the cells
  };
  const auto held = std::make_shared<Held>(Held{taken.owner, {}});
  for (Index row = 0; row < taken.rows; ++row) {
    held->weights.resize(std::max(length(held->weights), taken.source_row(row) + 1));
    held->weights[taken.source_row(row)] = weights[row];
  }
  taken.weights = held->weights.data();
  taken.owner = held;
  return taken;
}

}  // namespace loadstone
