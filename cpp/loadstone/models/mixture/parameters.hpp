#pragma once

#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::mixture {

// A component of weight zero is vacant: no pass looks at it. These are the others.
inline Indices occupied_among(const Vector& weights) {
  Indices indices;
  for (Index k = 0; k < weights.size(); ++k) {
    if (weights[k] > 0) indices.push_back(k);
  }
  return indices;
}

// A mixture of Gaussians or of Student's t, as a fit returns it and as scoring takes it.
//
// A row comes from component k with probability weights[k]. With finite degrees of freedom nu, its
// deviation from the component's mean is divided by the root of a Gamma(nu / 2, nu / 2) number.
struct Parameters {
  Vector weights;
  std::vector<factor::Parameters> components;
  Vector degrees_of_freedom;  // infinite for a Gaussian

  Index size() const { return weights.size(); }
  Index features() const { return components[0].features(); }
  Index factors() const { return components[0].factors(); }

  Indices occupied() const { return occupied_among(weights); }

  Vector mean() const {
    Vector total = Vector::Zero(features());
    for (Index k : occupied()) total += weights[k] * components[k].mean;
    return total;
  }

  // Of each feature, with the components' scales for their covariances.
  Vector variance() const {
    const Vector centre = mean();
    Vector total = Vector::Zero(features());
    for (Index k : occupied()) {
      total += weights[k] * (components[k].variance() + (components[k].mean - centre).cwiseAbs2());
    }
    return total;
  }
};

}  // namespace loadstone::mixture
