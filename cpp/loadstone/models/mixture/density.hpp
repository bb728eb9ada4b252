// A fitted mixture's density and responsibilities, for a vector's worth of rows.

#pragma once

#include "loadstone/emission/gaussian/density.hpp"
#include "loadstone/models/mixture/parameters.hpp"
#include "loadstone/models/mixture/softmax.hpp"

namespace loadstone::mixture {

struct ScoredBlock : emission::GaussianBlock, Softmax {};

class Density {
 public:
  // For rows that are read less `centre`. It refers to the parameters.
  Density(const Parameters& parameters, const Vector& centre)
      : occupied_(parameters.occupied()),
        log_weights_(logs_of(parameters.weights)),
        components_(parameters.components, parameters.degrees_of_freedom, occupied_, centre) {}

  // The block's candidates become the occupied components. Throws NotFinite.
  void infer(const Reading& reading, Range rows, ScoredBlock& block) const {
    block.candidates = occupied_;
    block.rows.read(reading, rows);
    block.rows.find_holes();
    components_.evaluate(block);
    block.weigh(block, log_weights_);
    block.normalise(block);
  }
  const factor::Posterior& posterior(Index k) const { return components_.posterior(k); }

 private:
  Indices occupied_;
  Vector log_weights_;
  emission::GaussianDensity components_;
};

}  // namespace loadstone::mixture
