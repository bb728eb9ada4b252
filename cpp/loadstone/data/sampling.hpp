// A sample that stands for weighted rows.
//
// A uniform sample misses a few rows that hold most of the weight. So where weights are uneven,
// half of a row's chance is in proportion to its weight, and the sample's weights are divided by
// the chances (Horvitz and Thompson).

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone {

struct WeightedSample {
  // About `count` rows of positive weight, and no more than there are. They must be independent.
  WeightedSample(const Source& source, Index count, Random& random);

  // A view of the rows of these ranks, with the sample's weights.
  Table reweighted(Table taken) const;

  Indices ranks;
  std::vector<double> weights;  // empty if the sample is uniform
};

inline Table sample_by_weight(const Source& source, Index count, Random& random) {
  const WeightedSample sample(source, count, random);
  return sample.reweighted(source.take(sample.ranks));
}

}  // namespace loadstone
