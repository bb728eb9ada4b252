// Factor analysis: the entry point.
//
// The solvers work on the correlation matrix of the varying columns, so nothing in them depends on
// units or offsets. The result is put back on the data's scale here.

#pragma once

#include <cstdint>
#include <optional>

#include "loadstone/data/moments.hpp"
#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/models/factor/choice.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::factor {

// The last two need complete data, and have one solver each.
enum class Method { likelihood, least_squares, decomposition };

enum class Solver { automatic, em };

struct Options {
  std::optional<Index> factors;  // chosen as in selection.hpp if not given
  Method method = Method::likelihood;
  Solver solver = Solver::automatic;
  double min_uniqueness = 1e-6;  // a share of each feature's variance
  std::optional<Index> starts;   // as needed if not given
  StoppingRule rule;
  std::uint64_t seed = 0;
  // The first start, on the data's scale. Either may be empty.
  Vector initial_noise_variance;
  Matrix initial_loadings;
  Vector initial_mean;  // goes with the loadings
  // For choosing the number of factors from estimated correlations, as in selection.hpp. It is
  // empty for ordinary ones.
  Vector reliabilities;
  // The width of products that decides whether to form the covariance, if `factors` is not given.
  Index unknown_width = 32;
  // For rows with holes: the choice with means in the holes, which fit_rows makes.
  Choice filled_choice;
};

struct Fit {
  Parameters parameters;
  Convergence summary;  // of the best start
  bool restarted = false;
  bool beats_independence = true;
  std::vector<Indices> dependent_columns;
  // From fit_rows. With holes, they are each column's mean and variance over its observed cells.
  Moments moments;
  Indices scarce_columns;     // observed too seldom for this many factors
  double observed_share = 1;  // of the cells
};

// Both throw std::invalid_argument if no column varies.

// The rows may have holes. Throws NotFinite.
Fit fit_rows(const Source& source, const Options& options, const Monitor<Parameters>& monitor = {});

// `source` is complete, and is read only if the moments have no covariance.
Fit fit_moments(const Moments& moments, const std::optional<Source>& source, const Options& options,
                const Monitor<Parameters>& monitor = {});

// The number of factors that a fit takes if it is given none: by the rows if there is a source, and
// otherwise by the moments. Every model that needs such a number asks here.
Index count_factors(const Moments& moments, const std::optional<Source>& source,
                    std::uint64_t seed);

// The moments that a fit with these options wants: with the covariance, or only the variances.
Second second_for(const Source& source, const Options& options);

}  // namespace loadstone::factor
