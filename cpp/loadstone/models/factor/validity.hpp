// Checks of a model that comes from outside the core, where its arrays may have been edited.

#pragma once

#include <stdexcept>

#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

// Unlike Eigen's allFinite, this sum is vectorised.
template <class... Arrays>
void require_finite(const Arrays&... arrays) {
  if ((... || std::isnan((0 * arrays.array()).sum()))) {
    throw std::invalid_argument("The model's arrays hold NaN or infinity. Fit the model again.");
  }
}

inline void require_variances(const Vector& variances) {
  require_finite(variances);
  if (variances.size() > 0 && variances.minCoeff() < 0) {
    throw std::invalid_argument("The model has a negative variance. Fit the model again.");
  }
}

inline void require_valid(const Parameters& parameters) {
  const Index p = parameters.features();
  if (p == 0 || parameters.mean.size() != p || parameters.noise_variance.size() != p) {
    throw std::invalid_argument("The model's arrays disagree on the number of features.");
  }
  require_finite(parameters.mean, parameters.loadings);
  require_variances(parameters.noise_variance);
}

}  // namespace loadstone::factor
