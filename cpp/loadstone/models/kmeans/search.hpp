// Where the centres belong, found on rows in memory.
//
// Lloyd's steps cannot move a centre from where two share a cluster to where one covers two. The
// mixture's moves can. To them k-means is a mixture of round Gaussians of one fixed variance, in
// which each row belongs wholly to its best component. They run on a part of the sample. The
// cheaper exchanges (exchanges.hpp) come before them, and again afterwards on the whole sample.

#pragma once

#include "loadstone/models/kmeans/nearest.hpp"

namespace loadstone::kmeans {

enum class Seeding { kmeans_plus_plus, random };

// How many of the rows a search should see.
Index sample_size(Index rows, Index columns, Index clusters);

struct Search {
  Centres run(const Table& table, Random& random) const;

  Index clusters;
  Seeding seeding;
  Vector mean;  // of each column
  Vector origin;
  bool on_sample;  // the rows stand for more
};

}  // namespace loadstone::kmeans
