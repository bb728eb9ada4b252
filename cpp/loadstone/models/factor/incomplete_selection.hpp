// The number of factors for rows with holes. From the number that the filled rows suggest, it goes
// up or down by the likelihood of the observed cells, at the prices of selection.hpp.
#pragma once

#include "loadstone/models/factor/incomplete_problem.hpp"

namespace loadstone::factor {

// A model near the maximum for that number.
Parameters select_factors(IncompleteProblem& problem);

}  // namespace loadstone::factor
