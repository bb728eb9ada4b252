// The way between the data's scale and the standard one that the solvers work on.
//
// A cell x becomes z = (x - centre) / deviation. A constant column has no standard scale: it reads
// as zeros, and comes back with no loadings and no noise.

#pragma once

#include "loadstone/data/moments.hpp"
#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

class Scaling {
 public:
  Scaling() = default;
  // To zero mean and unit variance.
  explicit Scaling(const Moments& moments);
  explicit Scaling(Standardiser standardiser);

  const Standardiser& standardiser() const { return standardiser_; }
  const Vector& deviations() const { return deviations_; }  // zero for a constant column
  const Indices& varying() const { return varying_; }

  // From a row for each varying column to a row for each column.
  Matrix padded(Matrix values) const;

  Parameters standardised(Parameters model) const;
  // The model may be of all the columns, or only of those that vary.
  Parameters on_data_scale(Parameters model) const;
  Moments on_data_scale(double weight, const Vector& mean, const Matrix& covariance) const;

  // What a row's log-likelihood gains on the way to the data's scale, if each column is observed in
  // this share of the rows.
  double log_jacobian(const Vector& shares) const;

 private:
  Standardiser standardiser_;
  Vector deviations_;
  Indices varying_;
};

}  // namespace loadstone::factor
