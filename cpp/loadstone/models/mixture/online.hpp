// One step of mini-batch EM.
//
// The present model stands in for the earlier rows: each component adds the statistics that rows
// drawn from it would be expected to add. A step is then an ordinary M-step on those and the batch.

#pragma once

#include "loadstone/models/mixture/fit.hpp"

namespace loadstone::mixture {

struct Memory {
  double weight;     // that the earlier rows count for
  double forgotten;  // the share of their weight that was lost since the last step
};

// `options.initial` is the present model. The log-likelihood is the batch's, before the step.
// Without `options.initial_ties`, the ties are those of the batch.
Fit step_online(const Source& batch, const Options& options, Memory memory);

}  // namespace loadstone::mixture
