// Rows with holes, standardised, and the ways to start and to climb on them.
#pragma once

#include "loadstone/data/holes.hpp"
#include "loadstone/models/factor/fit.hpp"
#include "loadstone/models/factor/reflections.hpp"
#include "loadstone/models/factor/row_em.hpp"
#include "loadstone/models/factor/scaling.hpp"

namespace loadstone::factor {

struct Solution {
  // Becomes the other if that is higher by more than the margin, and returns whether it was.
  bool yield_to(Solution other, double margin) {
    if (other.objective <= objective + margin) return false;
    *this = std::move(other);
    return true;
  }

  Parameters model;  // of the standardised columns
  Convergence summary;
  double objective = 0;  // the log-likelihood per row, with the penalty on scarce columns
};

// Whether a factor has settled on one feature, or nearly.
bool is_localised(const Parameters& model);

struct IncompleteProblem {
  // It refers to the options. Throws std::invalid_argument if no column varies.
  IncompleteProblem(const Source& source, const Options& given, const std::optional<Past>& past);

  double n() const { return observed.weight; }
  // The mean number of varying columns that a row shows.
  double cells_per_row() const { return observed.shares(scaling.varying()).sum(); }
  Parameters on_data_scale(Parameters model) const;

  // A standardised model, made safe to start from.
  Parameters as_start(Parameters model);
  // The fit to the rows with means in their holes. It may restart, unless one start was asked for.
  Parameters filled_start(Index factors, bool may_restart);

  Solution climb(Parameters model, const StoppingRule& rule,
                 const Monitor<Parameters>& monitor = {}) const;
  // Tries each reflection, until none of them helps.
  void try_reflections(Solution& best, StoppingRule rule) const;

  const Options& options;
  Condensed rows;
  ObservedMoments observed;
  Reflections reflections;
  Index counted_rows;
  Scaling scaling;
  RowEm em;
  Index varying;  // the number of columns that vary
  Random random;
  bool in_trouble = false;  // a filled start needed restarts
  std::optional<Moments> filled_moments;
};

}  // namespace loadstone::factor
