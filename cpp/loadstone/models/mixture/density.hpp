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

  // Makes ready for `infer` to work in floats, where they are good enough.
  void prepare_floats(const Parameters& parameters) {
    takes_floats_ = components_.prepare_floats(parameters.components);
  }
  bool takes_floats(bool needs_factors) const {
    const auto gives_factors = [&](Index k) { return posterior(k).floats_give_factors(); };
    return takes_floats_ &&
           (!needs_factors || std::all_of(occupied_.begin(), occupied_.end(), gives_factors));
  }

  // The block's candidates become the occupied components. Rows with holes, or with huge cells, are
  // never taken `by_floats`. Throws NotFinite.
  void infer(const Reading& reading, Range rows, ScoredBlock& block, bool by_floats) const {
    block.candidates = occupied_;
    if (by_floats) block.rows.read_pairs(reading, rows);
    by_floats = by_floats && std::isfinite(block.rows.pairs.sum());
    if (by_floats) components_.evaluate(block);
    const auto is_finite = [](const auto& found) { return std::isfinite(found.distance.sum()); };
    if (!by_floats || !std::all_of(block.inferences.begin(), block.inferences.end(), is_finite)) {
      block.rows.read(reading, rows);
      block.rows.find_holes();
      components_.evaluate(block);
    }
    block.weigh(block, log_weights_);
    block.normalise(block);
  }
  const factor::Posterior& posterior(Index k) const { return components_.posterior(k); }

 private:
  Indices occupied_;
  Vector log_weights_;
  emission::GaussianDensity components_;
  bool takes_floats_ = false;
};

}  // namespace loadstone::mixture
