// Mixtures of factor analyzers: the entry point.
//
// Each start searches a sample of the rows: k-means on standardised columns, EM, then moves. EM on
// all the rows, with a review of the moves, finishes it, and the start with the highest objective
// wins.

#pragma once

#include <cstdint>
#include <optional>

#include "loadstone/data/source.hpp"
#include "loadstone/emission/gaussian/gaussian.hpp"
#include "loadstone/models/mixture/parameters.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::mixture {

using emission::Noise;
using emission::Prior;
using emission::Ties;

enum class Covariance {
  factors,  // of a factor model
  full,     // any, pooled as `Options::noise` says. Gaussian only; `Options::factors` must be p.
};

struct Options {
  Index components = 1;
  Index factors = 1;
  Noise noise = Noise::diagonal;
  Covariance covariance = Covariance::factors;
  double ridge = 0;        // added to every variance after each step
  double noise_prior = 2;  // zero is pure likelihood, in which tied cells are not blurred either
  std::optional<double> degrees_of_freedom = kInfinity;  // fitted if not given
  Index starts = 1;
  bool moves = true;
  std::optional<bool> pruning;  // where it pays if not given
  // If not given, a fifth of what the parameters gain by fitting noise.
  std::optional<double> tolerance;
  Index max_iterations = 1000;
  std::uint64_t seed = 0;
  // EM goes on from these, with no search. The prior's strength is still `noise_prior`.
  std::optional<Parameters> initial;
  std::optional<Prior> initial_prior;
  std::optional<Ties> initial_ties;  // only for a mini-batch step; a fit measures its own
};

struct Fit {
  Parameters parameters;
  Convergence summary;             // pruned steps give lower bounds, but the last entry is exact
  std::vector<double> objectives;  // the same, with the blur and the prior
  Prior prior;
  Ties ties;
  double weight = 0;
  std::vector<Indices> dependent_columns;
};

// Throws std::invalid_argument if no column varies, or fewer rows differ than there are components.
Fit fit(const Source& source, const Options& options, const Monitor<Parameters>& monitor = {});

// How much blurring the tied cells lowers the mean log-likelihood of these rows.
double blur_cost(const Source& source, const Parameters& parameters, const Ties& ties);

}  // namespace loadstone::mixture
