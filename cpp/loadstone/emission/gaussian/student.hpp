// Student's t as a Gaussian whose precision is scaled by u ~ Gamma(nu / 2, nu / 2).
//
// Given a row of p cells at squared distance d, u ~ Gamma((nu + p) / 2, (nu + d) / 2).

#pragma once

#include "loadstone/emission/factor/posterior.hpp"

namespace loadstone::emission {

constexpr double kFewestDegrees = 1;
constexpr double kMostDegrees = 1000;

Lane student_log_density(double degrees, const factor::Inference& inference);

// E[u | x]
inline Lane expected_scale(double degrees, const factor::Inference& inference) {
  return (degrees + inference.features) / (degrees + inference.distance);
}

// E[log u | x]
Lane expected_log_scale(double degrees, const factor::Inference& inference);

// E[log u]
double mean_log_scale(double degrees);

// The degrees of freedom that best fit numbers u with this mean of u - log u.
double fit_degrees(double mean_excess);

}  // namespace loadstone::emission
