// Local maxima that planned missingness makes.
//
// When groups of features are never seen together, only the features seen with both tie their
// loadings to each other. One group's loadings can then settle as a mirror image of what they
// should be, in the direction that those ties fix least, and no small step leads back.

#pragma once

#include <bitset>

#include "loadstone/data/source.hpp"
#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

class Reflections {
 public:
  // Finds the groups of columns that go missing together, on a sample of the rows.
  explicit Reflections(const Source& source);

  // Each group, and, for designs that form a chain, each leading run of groups.
  Index size() const { return length(sets_); }
  Parameters apply(Index index, Parameters model) const;

 private:
  using Seen = std::bitset<1024>;

  std::vector<Seen> seen_;  // for each column, the sampled rows that show it
  std::vector<Indices> sets_;
};

}  // namespace loadstone::factor
