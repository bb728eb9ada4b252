// The number of factors for rows with holes: BIC, from the number that the filled rows suggest, up
// or down for as long as it falls.
#pragma once

#include "loadstone/factor/incomplete_problem.hpp"

namespace loadstone::factor {

// A model near the maximum for that number.
Parameters select_factors(IncompleteProblem& problem);

}  // namespace loadstone::factor
