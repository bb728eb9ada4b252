// k-means: the centres with the least inertia, which is the weighted sum of squared distances from
// each row to its nearest centre.
//
// A search on a sample (search.hpp) finds where the centres belong. Lloyd's steps on all the rows
// (lloyd.hpp) then settle them. A sample can miss a small group of rows (exchanges.hpp). That is
// looked for if the first step meets rows far beyond any in the sample, or if the steps go on.

#pragma once

#include "loadstone/models/kmeans/lloyd.hpp"
#include "loadstone/models/kmeans/search.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::kmeans {

struct Options {
  Index clusters = 8;
  Seeding seeding = Seeding::kmeans_plus_plus;
  std::optional<Matrix> initial;  // p x K. Lloyd's steps start here, once, with no search.
  Index starts = 1;
  Index max_iterations = 300;
  // The steps end once the centres' squared moves add up to this share of the columns' mean
  // variance, or less.
  double tolerance = 1e-4;
  std::uint64_t seed = 0;
};

struct Clustering {
  Centres centres;
  Vector weights;   // of each cluster's rows
  Vector variance;  // of each column, perhaps in a sample of the rows
  double inertia = 0;
};

struct Fit {
  Clustering clustering;
  std::vector<Label> labels;  // of every row
  Index iterations = 0;
  Convergence summary;  // with no log-likelihoods
};

// Throws NotFinite, and std::invalid_argument if there are more clusters than rows. If too few rows
// differ, some clusters are empty.
Fit fit(const Source& source, const Options& options, const Monitor<Clustering>& monitor = {});

}  // namespace loadstone::kmeans
