// Maximum likelihood for a structural equation model in several groups.
//
// Steps are Fisher's scoring, which is free of units, damped where the information is singular or a
// step fails. Near the maximum, L-BFGS corrects that curvature. Rows with holes give their score
// through the moments that they are expected to have, at the cost of one pass for each step.

#pragma once

#include "loadstone/data/holes.hpp"
#include "loadstone/models/sem/model.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::sem {

struct Group {
  Model model;
  Moments moments;  // of rows with holes, any estimate of them
  // For rows with holes:
  std::optional<Source> rows;
  ObservedMoments observed;
};

// Of each column alone, at its own mean and variance.
Vector column_log_likelihoods(const Group& group);

struct Fit {
  Vector parameters;
  Convergence summary;
};

// The intercepts of the start are replaced by the best for the rest of it. Throws std::domain_error
// if it implies a covariance that is not positive definite.
Fit fit(std::vector<Group> groups, Vector start, const StoppingRule& rule,
        const Monitor<Fit>& monitor = {});

}  // namespace loadstone::sem
