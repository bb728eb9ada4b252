// Between the Parameters that callers see, and the Mixture that EM works on.

#pragma once

#include "loadstone/emission/factor_emission.hpp"
#include "loadstone/emission/full_emission.hpp"
#include "loadstone/models/mixture/em.hpp"

namespace loadstone::mixture {

using SharedSettings = std::shared_ptr<emission::GaussianSettings>;

// `Gaussians` is FactorEmission or FullEmission.
template <class Gaussians>
Mixture mixture_of(Parameters parameters, const SharedSettings& settings) {
  Gaussians gaussians;
  gaussians.settings = settings;
  gaussians.components = std::move(parameters.components);
  gaussians.degrees_of_freedom = std::move(parameters.degrees_of_freedom);
  return {std::move(parameters.weights), std::move(gaussians)};
}

inline emission::GaussianEmission& gaussians_of(Mixture& mixture) {
  return mixture.emission.as<emission::GaussianEmission>();
}

inline Parameters parameters_of(Mixture mixture) {
  emission::GaussianEmission& gaussians = gaussians_of(mixture);
  return {std::move(mixture.weights), std::move(gaussians.components),
          std::move(gaussians.degrees_of_freedom)};
}

// The same, with the factors in their standard orientation.
inline Parameters oriented_parameters(Mixture mixture) {
  gaussians_of(mixture).orient();
  return parameters_of(std::move(mixture));
}

}  // namespace loadstone::mixture
