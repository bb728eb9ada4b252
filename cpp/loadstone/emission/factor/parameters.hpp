#pragma once

#include "loadstone/base/archive.hpp"

namespace loadstone::factor {

// x = mean + loadings f + e, with f ~ N(0, I) and e ~ N(0, diag(noise_variance)).
// A feature whose noise variance is zero is a constant: it has no part in the likelihood.
struct Parameters {
  Vector mean;            // p
  Matrix loadings;        // p x q
  Vector noise_variance;  // p

  Index features() const { return loadings.rows(); }
  Index factors() const { return loadings.cols(); }
  void fields(Archive& archive) { archive(mean, loadings, noise_variance); }
  Vector variance() const { return loadings.rowwise().squaredNorm() + noise_variance; }
  Vector noise_precision() const {
    return (noise_variance.array() > 0).select(noise_variance.cwiseInverse(), 0.0);
  }
};

// A model of a correlation matrix: R ~ loadings loadings' + diag(uniquenesses).
struct Standardised {
  Matrix loadings;
  Vector uniquenesses;
};

}  // namespace loadstone::factor
