// The factors given a row of ordinal answers, by expectation propagation (EP).
//
// An answer says that its normal variable l' f + e lies between two thresholds. As a function of
// h = l' f, its probability is replaced by a Gaussian site, exp(nu h - tau h^2 / 2). Each site in
// turn is taken out of the posterior, which leaves h ~ N(m, v). With t = v + psi, let the
// standardised variable have the mean r and the variance u between its thresholds. Then
//
//     tau = (1 - u) / (psi + u v),    nu = (r sqrt(t) + m (1 - u)) / (psi + u v)
//
// give h the mean and variance that the answer itself would. The probabilities are log-concave, and
// a few sweeps settle. A measured value is the case u = 0, for which the site is exact.
//
// EP's mean is very accurate, but with rare answers its covariance is up to an eighth too small.
// The true covariance is also the slope of the mean in t, when the prior is multiplied by exp(t'
// f). So it is taken from the slope of EP's mean (linear response), by one small step in each
// direction.
//
// The row's probability is the integral of the prior times the sites, where each site is scaled to
// give its answer's probability under N(m, v).

#pragma once

#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::ordinal {

// Each has a column for each row.
struct Posteriors {
  Matrix means;        // q
  Matrix covariances;  // q q, if they were asked for
  Vector log_probabilities;
};

// `lower` and `upper` have a column for each row, with the limits of each variable. They are equal
// for a measured value, and NaN for a hole. The model's mean is taken to be zero.
Posteriors infer(const factor::Parameters& model, const ConstMatrixRef& lower,
                 const ConstMatrixRef& upper, bool with_covariances);

}  // namespace loadstone::ordinal
