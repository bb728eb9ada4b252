// One component's rows, fitted by two.
//
// Merged groups can differ in their means, along the factors or across them, in their spread, or in
// their subspaces; or a few rows may be strangers. The rows are cut in each of those ways, and the
// cut that does best after a few steps of EM goes on.

#pragma once

#include "loadstone/models/mixture/em.hpp"

namespace loadstone::mixture {

struct Split {
  double gain = -kInfinity;  // in the total objective; minus infinity if the rows cannot be split
  Mixture children;
};

// Whether the rows look like draws from the component, along its axes and in their distances from
// it, so that no split can gain much.
bool looks_whole(const State& state, Index k, RowIndices rows);

// `rows` are those of the table whose best component is k.
Split split_component(const State& state, Index k, RowIndices rows, Random random);

}  // namespace loadstone::mixture
