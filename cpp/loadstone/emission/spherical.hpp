// Components that differ only in their means, as those of k-means do.

#pragma once

#include "loadstone/emission/factor_emission.hpp"

namespace loadstone::emission {

// Each column of `means` is a component's. Every cell has this variance, which is not fitted. Rows
// are read less `centre`, which should be near their mean.
inline FactorEmission spherical(const Matrix& means, double variance, const Vector& centre) {
  const Index p = means.rows();
  FactorEmission emission;
  emission.settings = std::make_shared<GaussianSettings>();
  GaussianSettings& settings = *emission.settings;
  settings.centring = Standardiser::centring(centre);
  settings.variance.setConstant(p, variance);
  settings.noise = Noise::held;
  settings.prior = {0, settings.variance, Vector::Ones(p)};
  for (Index k = 0; k < means.cols(); ++k) {
    emission.components.push_back({means.col(k), Matrix(p, 0), settings.variance});
  }
  emission.degrees_of_freedom.setConstant(means.cols(), kInfinity);
  return emission;
}

}  // namespace loadstone::emission
