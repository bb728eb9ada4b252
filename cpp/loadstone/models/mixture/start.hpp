// The first parameters of a search.

#pragma once

#include "loadstone/models/mixture/gaussians.hpp"

namespace loadstone::mixture {

// Components at k-means centres, with the features' variances as noise and no factors.
Parameters kmeans_guide(const Table& table, const emission::GaussianSettings& settings, Index count,
                        Random& random);

// The guide labels the rows, and the mixture's statistics are those of the labels.
State start_from(Mixture mixture, Mixture guide, const Table& table, const Problem& problem);

}  // namespace loadstone::mixture
