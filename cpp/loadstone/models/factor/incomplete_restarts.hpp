// The search for a higher maximum of rows with holes. Its starts are the maxima of the covariance
// that EM completes, where restarts are cheap, then reflections, then random ones.
#pragma once

#include "loadstone/models/factor/incomplete_problem.hpp"

namespace loadstone::factor {

// Replaces `best` by any higher maximum that it finds. It looks only if there are signs of one, or
// the options ask for several starts.
void restart(IncompleteProblem& problem, Solution& best, const Monitor<Parameters>& monitor);

}  // namespace loadstone::factor
