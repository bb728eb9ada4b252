// Starts near a known maximum, with some of its factors swapped for others.
//
// Where small groups of features are nearly dependent, each group can take a factor, and the maxima
// differ in which groups do. Random starts seldom hit on the best choice. A swap takes out the
// factor that runs through one feature, and puts in one that settles on another. Features are drawn
// by about what that loses and gains, per row:
//
//     out:  sum(log(1 + l^2 / psi)) - log(1 + sum(l^2 / (psi + l^2))),  for that factor's loadings
//     l in:   -sum(log(1 - c^2)),  for the feature's residual correlations c with the others.
//
// A sum of several features shows in none of their pairs. So a feature is also drawn by how much
// more all the others explain of it than the factors do, and then brings its closest partners.

#pragma once

#include "loadstone/models/factor/scout.hpp"

namespace loadstone::factor {

class Swaps {
 public:
  // It refers to the correlations, and to their inverse, which may be empty.
  Swaps(const Matrix& correlations, const Matrix& inverse, Standardised maximum);

  // The loadings only span those of the start.
  Standardised draw(Random& random) const;

 private:
  Indices newcomers(Random& random) const;

  const Matrix &correlations_, &inverse_;
  Standardised maximum_;
  Indices by_loss_, by_gain_, by_excess_;  // features, the most promising first
};

}  // namespace loadstone::factor
