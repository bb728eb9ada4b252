// The E-step: some components' densities for a vector's worth of rows, and the responsibilities.

#pragma once

#include <optional>

#include "loadstone/emission/factor/posterior.hpp"
#include "loadstone/models/mixture/blur.hpp"
#include "loadstone/models/mixture/parameters.hpp"

namespace loadstone::mixture {

// Rows, and what a list of candidate components says of them. Column c is for candidates[c].
struct Block {
  Index count() const { return length(candidates); }

  RowLanes rows;
  Indices candidates;
  std::vector<factor::Inference> inferences;
  Lanes log_joint;  // log(weight * density)
  Lanes responsibilities;
  Lane log_density;  // of the candidates together
  BlurredRows blurred;
  Lanes sharp_joint;  // with a blur, what `log_joint` would be without it
};

class Density {
 public:
  // For rows that were read less `centre`. It refers to the parameters.
  Density(const Parameters& parameters, const Vector& centre);

  // Fills `inferences` and `log_joint`. A blur counts in both, and fills its own two members.
  void evaluate(Block& block, const Blur* blur = nullptr) const;
  // For scoring: reads rows, evaluates the candidates and normalises.
  void infer(const Reading& reading, Range rows, const Indices& candidates, Block& block) const;
  const factor::Posterior& posterior(Index k) const { return *posteriors_[k]; }

 private:
  const Parameters& parameters_;
  std::vector<std::optional<factor::Posterior>> posteriors_;
};

// Fills `responsibilities` and `log_density`. A share of the largest below exp(cutoff) becomes
// zero. The default avoids numbers so small that arithmetic on them is slow. Throws NotFinite.
void normalise(Block& block, double cutoff = -600);

// How much the blur lowers the log density of the candidates together.
Lane cost_of_blur(const Block& block);

}  // namespace loadstone::mixture
