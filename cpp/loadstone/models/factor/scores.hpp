// A fitted model applied to rows.

#pragma once

#include "loadstone/data/output.hpp"
#include "loadstone/data/table.hpp"
#include "loadstone/emission/factor/posterior.hpp"

namespace loadstone::factor {

struct Outputs {
  Output log_density;         // n
  Output factor_means;        // n x q
  Output factor_covariances;  // n x q q
};

// A model with its factorisation, for many calls. Threads may share it.
class Scorer {
 public:
  explicit Scorer(Parameters parameters);
  Scorer(const Scorer&) = delete;  // its members refer to one another

  // Fills the outputs that are present. Throws NotFinite.
  void score(const Table& table, const Outputs& outputs) const;
  const Parameters& parameters() const { return parameters_; }
  const Posterior& posterior() const { return posterior_; }

 private:
  Parameters parameters_;
  Standardiser centring_;
  Posterior posterior_;
  bool takes_floats_;
};

inline void score(const Parameters& parameters, const Table& table, const Outputs& outputs) {
  Scorer(parameters).score(table, outputs);
}

}  // namespace loadstone::factor
