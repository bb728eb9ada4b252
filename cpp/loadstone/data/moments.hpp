// Weighted means and centred second moments, in one pass.
//
// Products are summed about a centre c, which is one of the rows, and then corrected:
//
//     S = sum(w (x - c)(x - c)') / n - d d',    d = sum(w (x - c)) / n,    n = sum(w).
//
// The subtraction loses digits only if d is many standard deviations long; the pass is then run
// again about the mean. For a constant column c is the constant itself, so its variance is exactly
// zero.
//
// In single precision the products of a block are summed in floats, but the means and variances
// still in doubles. The two diagonals then differ by an error that is typical of the whole matrix.
// Bytes are always multiplied in floats, where their products are exact.

#pragma once

#include "loadstone/data/source.hpp"

namespace loadstone {

struct Moments {
  double weight = 0;  // n
  Vector mean;
  Vector variance;    // divisor n
  Matrix covariance;  // divisor n; empty if only the diagonal was asked for
  double error = 0;   // of a correlation, if floats have left one

  bool has_covariance() const { return covariance.size() > 0; }
  // Becomes the moments of both sets of rows together.
  void operator+=(const Moments& other);
  void fields(Archive& archive) { archive(weight, mean, variance, covariance, error); }
};

enum class Second { diagonal, full };

// Throws NotFinite.
Moments compute_moments(const Source& source, Second second, Precision precision = Precision::full);

// Whether products of this many operations a cell would be quicker in floats.
bool gains_from_floats(const Table& table, double work_per_cell);

// Throws NotFinite for a variance that is out of range.
void require_usable(const Vector& variance);

// To unit variance. A constant column gets a scale of zero.
Standardiser standardiser_of(const Moments& moments);

// The columns that vary by more than the rounding of their values.
Indices varying_columns(const Moments& moments);

}  // namespace loadstone
