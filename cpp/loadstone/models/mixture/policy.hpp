// The fixed thresholds of a mixture's search. None is part of the model: they trade the time of a
// fit against the chance that it ends at a poor local maximum.

#pragma once

#include "loadstone/base/types.hpp"

namespace loadstone::mixture {

struct SearchPolicy {
  // --- The sample that is searched (fit.cpp).

  // A sample has at least this many rows, if `sample_cells` allows it.
  Index sample_rows = 8000;
  // For a wide table, that least size is this many cells.
  Index sample_cells = 2'000'000;
  // A sample must be this many times smaller than the data, or all rows are searched.
  Index least_thinning = 2;
  // Of a stream, moves are reviewed on this many times as many rows.
  Index review_samples = 2;
  // Rows are copied, for speed or for that review, only up to this many cells.
  double copied_cells = 8e6;

  // --- The start (start.cpp, fit.cpp).

  // K-means sees this many rows of the sample.
  Index kmeans_rows = 2000;
  // But at least this many for each centre.
  Index kmeans_rows_per_centre = 10;
  // It keeps the best of this many attempts.
  Index kmeans_attempts = 3;
  // With more centres it makes one, since every attempt goes wrong somewhere.
  Index retried_centres = 12;
  // Each attempt takes this many steps.
  Index lloyd_steps = 4;
  // Full covariances on this many columns start from a mixture with a few factors.
  Index guided_columns = 48;
  // That guide has this many factors.
  Index guide_factors = 8;
  // Degrees of freedom that are fitted start here.
  double first_degrees = 8;
  // The first steps keep the labels of the start, while the loadings grow.
  Index labelled_steps = 3;
  // EM then takes at most this many steps before the moves.
  Index steps_before_moves = 10;
  // On the sample, the tolerance is this many times that of the fit.
  double roughness = 3;

  // --- Pruning (fit.cpp, accumulate.cpp).

  // Pruning saves no time with fewer components.
  Index pruned_components = 12;
  // Nor if a density takes fewer multiplications for a row.
  Index pruned_work = 64;
  // Where supports miss more of a row's log-likelihood, components overlap too much for it.
  double largest_truncation = 0.005;
  // Rows meet every component again after this many pruned steps.
  Index steps_between_searches = 40;
  // A block of rows also meets one runner-up for this many components.
  Index components_per_runner_up = 16;
  // But at least this many.
  Index fewest_runners_up = 2;
  // And at most this many.
  Index most_runners_up = 8;
  // With this many components and columns, densities are found in floats.
  Index float_components = 48, float_columns = 32;
  // But only if the tolerance is at least this, and so well above their error.
  double float_tolerance = 0.02;
  // With this many components, meeting them all takes as long as forty pruned steps. Rows then do
  // so only at the start and the end. Unless the components stand apart, there is one move.
  Index vast_components = 500;
  double vast_cells = 1e10;  // and at least this many cells, times components

  // --- Moves (moves.cpp).

  // No search makes more moves.
  Index most_moves = 40;
  // The first move vacates one component in this many.
  Index first_batch = 8;
  // Failures count once a move vacates no more than one in this many.
  Index last_batch = 32;
  // The same in a fit that is large enough for floats.
  Index large_last_batch = 16;
  // This many failed moves in a row end the search.
  Index patience = 2;
  // A move is judged after at most this many steps.
  Index steps_after_move = 2;
  // It must gain more than this many steps would have gained without it.
  double drift_steps = 3;
  // A problem is small if a step takes fewer multiplications.
  double small_work = 2e7;
  // Updating a component costs about as much as this many rows.
  double setup_rows = 300;
  // A small problem can afford this many failures.
  Index small_patience = 4;
  // And this many steps.
  Index small_steps_after_move = 10;
  // A split is tried anew once its component has gained or lost this share of its rows.
  double stale_change = 0.2;
  // A component stands apart if its rows would each lose this much without it. Two halves of one
  // cluster lose less than 3.
  double clear_margin = 10;
  // Splitting two merged clusters gains about this much. A review tries no smaller component than
  // that would pay for.
  double gain_per_cell = 0.2;
  // This many failed moves in a row end the review on all the rows.
  Index review_patience = 2;
  // A component with fewer rows has collapsed, and is put to use elsewhere.
  double collapsed_rows = 0.5;
  // The last climb replaces collapsed components at most this often.
  Index recoveries = 3;

  // --- Splits (split.cpp).

  // A split sees this many rows of its component, or those that the emission wants.
  Index split_rows = 600;
  // Steps of the power method, for the axis of a cut.
  Index axis_steps = 3;
  // One cut takes off the rows at more than this many times the mean squared distance.
  double stranger_ratio = 2;
  // Plus this.
  double stranger_offset = 20;
  // Each cut gets this many steps.
  Index trial_steps = 2;
  // The best then gets at most this many more.
  Index winner_steps = 6;
  // Or stops at this tolerance.
  double winner_tolerance = 0.01;
  // With fewer rows, two groups three deviations apart could pass for one.
  Index judged_rows = 150;
  // Rows look like one Gaussian if their excess kurtosis is above this many standard errors.
  double least_kurtosis = -2.5;
  // And the variance of their squared distances is within this many standard errors.
  double distance_spread = 3;

  // --- Rows far from every component (strays.cpp, fit.cpp).

  // A Gaussian row counts as a stray with probability below exp(-this).
  double surprise = 12;
  // A pass keeps this many of the farthest.
  Index most_strays = 96;
  // A new component is grown from each of this many.
  Index stray_seeds = 4;
  // Lone outliers may fill the first places, so seed t + 1 lies t in this many further down the
  // list.
  Index seed_spacing = 12;

  // --- The end of the fit (fit.cpp).

  // The prior is lowered for tight components at most this often.
  Index prior_rounds = 6;
  // Another round follows if it fell below this share.
  double prior_drop = 0.5;
  // Each takes at most this many steps.
  Index prior_steps = 3;
  // Spare components drift for thousands of steps with tiny gains, so the forecast of the gain
  // looks only this many steps ahead.
  double short_horizon = 10;
  // Overlapping clusters move slowly but far, so the last climb may look this far.
  double long_horizon = 200;
  // But no further than this many operations would take it.
  double horizon_work = 6e9;
};

inline constexpr SearchPolicy kPolicy;

}  // namespace loadstone::mixture
