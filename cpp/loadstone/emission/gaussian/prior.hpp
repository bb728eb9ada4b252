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

namespace loadstone::emission {

struct Prior {
  // For pure likelihood too, noise has the lower bound that it has in factor analysis.
  Vector floor() const { return within.cwiseProduct((1e-2 * quiet_share).cwiseMin(1e-6)); }
  Vector pseudo_squares() const { return strength * quiet_share.cwiseProduct(within); }

  double strength = 0;  // in rows
  Vector within;        // zero for a constant column
  Vector quiet_share;
};

// How one component fits its rows. The regression's mean and loadings are not needed.
struct ComponentFit {
  factor::Regression regression;
  Vector rounding;   // for each feature, a scatter below this is that of a constant
  Vector blur = {};  // the blur's part in the scatter; empty if it has none
};

// `variance` is that of the whole data.
Prior prior_from(std::vector<ComponentFit> components, double strength, double row_weight,
                 const Vector& variance, Index factors, bool spares_tight);

}  // namespace loadstone::emission
