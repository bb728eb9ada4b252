// The densities of Gaussian or Student's t components, for a vector's worth of rows.

#pragma once

#include <optional>

#include "loadstone/emission/emission.hpp"
#include "loadstone/emission/gaussian/blur.hpp"

namespace loadstone::emission {

struct GaussianBlock : Block {
  std::vector<factor::Inference> inferences;  // for each candidate
  BlurredRows blurred;
  factor::Statistics::Scratch scratch;
};

class GaussianDensity {
 public:
  // For rows that were read less `centre`. It refers to the degrees of freedom. In single
  // precision, the components make ready for floats that are good enough for a search.
  GaussianDensity(const std::vector<factor::Parameters>& components,
                  const Vector& degrees_of_freedom, const Indices& active, const Vector& centre,
                  Precision precision = Precision::full);

  // As Posterior::prepare_floats, for all the active components.
  bool prepare_floats(const std::vector<factor::Parameters>& components);

  // Fills `inferences` and `log_densities` for the rows that the block has read. A blur counts in
  // both, and fills `blurred` and `unpenalised`. Throws NotFinite, unless the rows are floats.
  void evaluate(GaussianBlock& block, const Blur* blur = nullptr) const;
  const factor::Posterior& posterior(Index k) const { return *posteriors_[k]; }

 private:
  const Vector& degrees_of_freedom_;
  Index component_size_;
  std::vector<std::optional<factor::Posterior>> posteriors_;
};

// The operations that it takes to factorise or to update one component, about: a dozen products of
// p x q by q x q, and a logarithm, a root and some allocation for each feature.
inline double setup_work(const factor::Parameters& component) {
  const double q = component.factors();
  return (12 * q * q + 1200) * component.features();
}

}  // namespace loadstone::emission
