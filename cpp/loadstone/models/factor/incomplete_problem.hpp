// Rows with holes, standardised, and the ways to start and to climb on them.
#pragma once

#include "loadstone/data/holes.hpp"
#include "loadstone/models/factor/fit.hpp"
#include "loadstone/models/factor/reflections.hpp"
#include "loadstone/models/factor/row_em.hpp"

namespace loadstone::factor {

struct Solution {
  Parameters model;  // of the standardised columns
  Convergence convergence;
  double objective = 0;  // the log-likelihood per row, with the penalty on scarce columns
};

// Whether a factor has settled on one feature, or nearly.
bool is_localised(const Parameters& model);

struct IncompleteProblem {
  // It refers to the options. Throws std::invalid_argument if no column varies.
  IncompleteProblem(const Source& source, const Options& given, const std::optional<Past>& past);

  double n() const { return observed.weight; }
  Parameters standardised(Parameters model) const;
  Parameters on_data_scale(Parameters model) const;

  // A standardised model, made safe to start from.
  Parameters as_start(Parameters model);
  // The fit to the rows with means in their holes. It may restart, unless one start was asked for.
  Parameters filled_start(std::optional<Index> factors, bool may_restart);

  Solution climb(Parameters model, const StoppingRule& rule,
                 const Monitor<Parameters>& monitor = {}) const;
  // Climbs from `start`, and returns whether that replaced `best`.
  bool improve(Solution& best, Parameters start, const StoppingRule& rule) const;
  // Tries each reflection, until none of them helps.
  void untangle(Solution& best, StoppingRule rule) const;

  const Options& options;
  Condensed rows;
  ObservedMoments observed;
  Reflections reflections;
  Index counted_rows;
  RowEm em;
  Vector deviations;  // zero for a constant column
  Index varying;
  Random random;
  bool in_trouble = false;  // a filled start needed restarts
  std::optional<Moments> filled_moments;
};

}  // namespace loadstone::factor
