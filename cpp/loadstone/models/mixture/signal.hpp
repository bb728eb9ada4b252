// What the model expects in every cell, given the observed cells of its row.

#pragma once

#include <memory>

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"
#include "loadstone/models/mixture/parameters.hpp"

namespace loadstone::mixture {

// Each is n x p.
struct SignalOutputs {
  Output signal;     // E[mean + L f | x], which for a missing cell is its conditional mean
  Output completed;  // that in the holes, and the observed cells as they are
  Output deviation;  // of a missing cell; it must start as zeros
};

// A model with its components factorised, for many calls. Threads may share it.
class SignalEstimator {
 public:
  explicit SignalEstimator(const Parameters& parameters);

  // Fills the outputs that are present. Throws NotFinite.
  void estimate(const Table& table, const SignalOutputs& outputs) const;

 private:
  class Prepared;
  std::shared_ptr<const Prepared> prepared_;
};

inline void estimate_signal(const Parameters& parameters, const Table& table,
                            const SignalOutputs& outputs) {
  SignalEstimator(parameters).estimate(table, outputs);
}

}  // namespace loadstone::mixture
