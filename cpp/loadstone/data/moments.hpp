// Weighted means and centred second moments, in one pass.
//
// Products are summed about a centre c, which is one of the rows, and then corrected:
//
//     S = sum(w (x - c)(x - c)') / n - d d',    d = sum(w (x - c)) / n,    n = sum(w).
//
// The subtraction loses digits only if d is many standard deviations long; the pass is then run
// again about the mean. For a constant column c is the constant itself, so its variance is exactly
// zero.

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone {

struct Moments {
  double weight = 0;  // n
  Vector mean;
  Vector variance;    // divisor n
  Matrix covariance;  // divisor n; empty if only the diagonal was asked for

  bool has_covariance() const { return covariance.size() > 0; }
  // Becomes the moments of both sets of rows together.
  void operator+=(const Moments& other);
  void fields(Archive& archive) { archive(weight, mean, variance, covariance); }
};

enum class Second { diagonal, full };

// Throws NotFinite.
Moments compute_moments(const Source& source, Second second);

// Throws NotFinite for a variance that is out of range.
void require_usable(const Vector& variance);

// To unit variance. A constant column gets a scale of zero.
Standardiser standardiser_of(const Moments& moments);

// The columns that vary by more than the rounding of their values.
Indices varying_columns(const Moments& moments);

}  // namespace loadstone
