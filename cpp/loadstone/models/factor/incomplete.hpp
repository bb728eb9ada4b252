// Factor analysis by the likelihood of the observed cells.
//
// Complete-data fits supply the starts, and only those: the first to the rows with means in their
// holes, and restarts to the covariance that EM completes. Parameter-expanded EM and then
// quasi-Newton steps take each start to a maximum of the true likelihood. Columns with too few
// cells for the factors add a penalty to it; see shrinkage.hpp.

#pragma once

#include "loadstone/models/factor/fit.hpp"
#include "loadstone/models/factor/row_em.hpp"

namespace loadstone::factor {

// With a past, on the data's scale, it maximises the likelihood of that and the rows together, from
// the past's model. The rows may then be complete.
Fit fit_incomplete(const Source& source, const Options& options, const std::optional<Past>& past,
                   const Monitor<Parameters>& monitor = {});

}  // namespace loadstone::factor
