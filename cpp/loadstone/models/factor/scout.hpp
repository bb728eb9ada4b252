// A cheap climb, for learning where a start leads. It takes more steps than an Ascent, but each is
// a few thin products, with no eigenproblem.
//
// It follows only the span of the loadings. Let the columns of A span it, with A' Psi^-1 A = I, and
// let B = Psi^-1 A, Y = R B and M = B' Y. At the best loadings within that span, per row,
//
//     -2 log-likelihood = p log 2 pi + sum(log psi + 1 / psi) - tr M + log det M + q.
//
// A step takes A to W = Y M^-1, which is a step of subspace iteration. It moves the uniquenesses
// against the gradient of profile.hpp, psi g = psi - 1 + diag(W Y' - W W'). Unlike EM's, that move
// does not shrink as a uniqueness nears its bound. Both moves get Nesterov's momentum, which is
// dropped whenever the likelihood falls.
//
// Only the change in B is multiplied by R, so that product can be taken in floats: their error
// shrinks with the steps.

#pragma once

#include <array>

#include "loadstone/models/factor/ascent.hpp"

namespace loadstone::factor {

class Scout {
 public:
  // The start's loadings count only by their span. If they are empty, it first seeks the span that
  // suits the uniquenesses.
  Scout(Correlation& correlation, Standardised start, Index factors, double min_uniqueness,
        Random& random);

  // Goes on until it is stuck, or has taken this many steps in all. Once `promise` means something,
  // it also asks after each step whether that `is_enough`.
  void climb(Index most_steps, const std::function<bool()>& is_enough);

  Index steps() const { return steps_; }
  // About what further steps may add, going by the last few.
  double promise() const;

  // False if the start's span has too few dimensions. Otherwise the rest are of the best point.
  bool has_started() const { return uniquenesses_.size() > 0; }
  double log_likelihood() const { return log_likelihood_; }
  const Vector& uniquenesses() const { return uniquenesses_; }
  Standardised reached() const { return {plain_span_, uniquenesses_}; }

 private:
  bool step();
  std::optional<double> evaluate();
  void step_span(double momentum);
  void step_uniquenesses(double momentum);

  Correlation* correlation_;
  double min_uniqueness_;
  Index steps_ = 0, steps_with_momentum_ = 0;
  Index holding_steps_ = 0;  // in which only the span moves
  double caution_ = 3;       // a uniqueness near zero takes this many times less than Newton's step
  double most_boost_ = 1.5;
  double log_likelihood_ = -kInfinity;
  std::array<double, 4> recent_{-kInfinity, -kInfinity, -kInfinity, -kInfinity};
  // From the best point a step leads to `stepped`, and momentum from there to `trial`.
  Vector uniquenesses_, stepped_uniquenesses_, trial_uniquenesses_;
  Matrix plain_span_, stepped_span_, trial_span_;  // the first is W, with no boost
  Matrix basis_, images_, inverse_;                // B, Y and M^-1
  Matrix whitener_;                                // from the trial's span to A
  Matrix scaled_, earlier_;                        // scratch
};

}  // namespace loadstone::factor
