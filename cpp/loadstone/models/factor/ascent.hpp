// From one start to a maximum: accelerated EM while the loadings are far off, then Newton steps on
// the profile likelihood inside a trust region, with the uniquenesses' bound as a constraint.
//
// It has converged when neither the Newton model, nor the projected gradient, nor better
// eigenvectors promise more than the tolerance. If the operator works in floats, it is refined as
// soon as their error could cost a part of that.

#pragma once

#include "loadstone/models/factor/profile.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::factor {

struct Ascent {
  // The spectrum must have been moved to the start.
  Ascent(Spectrum start, Index factor_count, double bound)
      : spectrum(std::move(start)), factors(factor_count), min_uniqueness(bound) {}

  // Goes on from where it is, and adds to `summary`. The limit counts earlier iterations too.
  void climb(const StoppingRule& rule, const Monitor<Standardised>& monitor = {});

  double log_likelihood() const {
    return profile_log_likelihood(spectrum.uniquenesses(), spectrum.values(), factors);
  }
  Standardised model() const { return profile_model(spectrum, factors); }

  Spectrum spectrum;
  Index factors;
  double min_uniqueness;
  Convergence summary;
  bool shares_operator = false;  // with other threads, so that it must not refine it
};

// The number of solutions to follow for this many factors. The spare ones speed convergence, and
// show how near the next factor is.
inline Index spectrum_width(Index factors) { return factors + std::max<Index>(2, factors / 5); }

}  // namespace loadstone::factor
