// The maximum-likelihood mean and covariance of rows with holes, with no model for the covariance.
//
// EM needs each row's conditional mean and covariance. With K = Sigma^-1, those of the missing
// cells m are -K_mm^-1 K_mo d_o and K_mm^-1. Where most cells are missing it is cheaper to invert
// the observed block: with a = Sigma_oo^-1 d_o,
//
//     E[d] = Sigma a,    E[d d'] = Sigma + Sigma (a a' - Sigma_oo^-1) Sigma,
//
// and the products with Sigma are taken once, after the sum over rows.

#pragma once

#include "loadstone/data/holes.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone {

struct Completion {
  Moments moments;
  Convergence summary;
  double observed_share;              // the harmonic mean over the columns
  double independent_log_likelihood;  // per row, of columns that are independent
};

struct Expectation {
  Moments moments;        // of the rows once they are complete
  double log_likelihood;  // per row, of their observed cells
};

// Under this mean and covariance. No column may be constant.
Expectation expect(const Source& source, const ObservedMoments& observed, const Vector& mean,
                   const Matrix& covariance);

// It starts from `start`, a covariance of the standardised columns, or else from independence.
Completion complete_moments(const Source& source, const ObservedMoments& observed,
                            const StoppingRule& rule, const Matrix& start = {});

}  // namespace loadstone
