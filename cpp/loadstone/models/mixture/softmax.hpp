// From the components' densities to their responsibilities, for a vector's worth of rows.

#pragma once

#include "loadstone/emission/emission.hpp"

namespace loadstone::mixture {

// Column c is for the block's candidate c.
struct Softmax {
  // Fills `log_joint`. There is a log weight for each component.
  void weigh(const emission::Block& block, const Vector& log_weights);
  // Then fills the other two. A share of the largest below exp(cutoff) becomes zero. The default
  // avoids numbers so small that arithmetic on them is slow. Throws NotFinite.
  void normalise(const emission::Block& block, double cutoff = -600);
  // Or fills them as if each row had only its best candidate. Throws NotFinite.
  void harden(const emission::Block& block);

  Lanes log_joint;  // log(weight * density)
  Lanes responsibilities;
  Lane log_density;  // of the candidates together
};

inline Vector logs_of(const Vector& weights) {
  return weights.unaryExpr([](double weight) { return std::log(weight); });
}

// How much the emission's penalties lower the log density of the candidates together.
Lane cost_of_penalties(const emission::Block& block, const Vector& log_weights);

}  // namespace loadstone::mixture
