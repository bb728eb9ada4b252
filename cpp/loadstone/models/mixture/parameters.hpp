#pragma once

#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::mixture {

// A row comes from component k with probability weights[k]. With finite degrees of freedom nu, its
// deviation from the component's mean is divided by the root of a Gamma(nu / 2, nu / 2) number.
// A component of weight zero is vacant: no pass looks at it.
struct Parameters {
  Vector weights;
  std::vector<factor::Parameters> components;
  Vector degrees_of_freedom;  // infinite for a Gaussian

  void fields(Archive& archive) { archive(weights, components, degrees_of_freedom); }
  Index size() const { return weights.size(); }
  Index features() const { return components[0].features(); }
  Index factors() const { return components[0].factors(); }

  Indices occupied() const {
    Indices indices;
    for (Index k = 0; k < size(); ++k) {
      if (weights[k] > 0) indices.push_back(k);
    }
    return indices;
  }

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

  // `count` copies of one component, as a mixture.
  Parameters copies_of(Index k, Index count) const {
    return {Vector::Constant(count, 1.0 / count),
            std::vector<factor::Parameters>(count, components[k]),
            Vector::Constant(count, degrees_of_freedom[k])};
  }
};

enum class Noise {
  diagonal,   // for each component and feature
  shared,     // for each feature
  isotropic,  // for each component
  held,       // not fitted
};

}  // namespace loadstone::mixture
