// What keeps noise variances from collapsing.
//
// A mixture's likelihood is unbounded: a component can settle on a few rows and fit them exactly.
// The objective therefore adds -strength / 2 * sum(scale / psi) for each set of noise variances,
// which adds strength * scale to each sum of squared residuals in the M-step.
//
// No fixed share of the features' variances can serve as the scale. Flat patches of a photograph
// have true noise of a ten-thousandth of theirs. So the
// scale is read from the fit's start, and then held: it is each feature's variance within
// components, times the share of it that is noise in the quieter components. Once the search is
// over, that share is lowered where it would widen a tight component that has rows enough to show
// its own width.

#pragma once

#include "loadstone/emission/factor/regression.hpp"
#include "loadstone/models/mixture/parameters.hpp"

namespace loadstone::mixture {

struct Prior {
  // For pure likelihood too, noise has the lower bound that it has in factor analysis.
  Vector floor() const { return within.cwiseProduct((1e-2 * quiet_share).cwiseMin(1e-6)); }
  Vector pseudo_squares() const { return strength * quiet_share.cwiseProduct(within); }
  double log_density(const Parameters& parameters, Noise noise, bool is_full) const;

  double strength = 0;  // in rows
  Vector within;        // zero for a constant column
  Vector quiet_share;
};

// `variance` is that of the whole data, and `blurs` are as in Em::Statistics.
Prior estimate_prior(double strength, double row_weight, const Vector& variance, bool is_full,
                     bool spares_tight, const Parameters& parameters,
                     const std::vector<factor::Statistics>& statistics,
                     const std::vector<Vector>& blurs);

}  // namespace loadstone::mixture
