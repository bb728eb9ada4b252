// The moves of solver/moves.hpp, for a mixture of any emission.

#pragma once

#include "loadstone/models/mixture/em.hpp"
#include "loadstone/solver/moves.hpp"

namespace loadstone::mixture {

// These need supports, and take their steps by passes of the given kind.

// The rule that the policy sets for a problem of this size.
MoveRule usual_move_rule(const State& state, double tolerance);

// Moves until that stops paying. `before_move` may change the emission's prior.
void make_moves(State& state, Pass pass, const MoveRule& rule, Random& random,
                const std::function<void(State&)>& before_move = {});

// For parameters that were found on a sample. There a component can earn its place by learning a
// few rows by heart, and small clusters are too small to tell apart. On all the rows both show.
// A move is tried only if a split promises more than the tolerance.
void review_moves(State& state, Pass pass, double tolerance, Random& random);

// Puts a newcomer in the place of the component that would be missed least, unless that plainly
// cannot pay. It needs the margins, and leaves the statistics out of date.
bool make_room(State& state, Newcomer newcomer);

// Whether the rows of most components would do far worse in any other, as those of clusters would.
bool has_separate_clusters(const State& state);

// Whether a component has too few rows to fit.
bool has_collapsed(const State& state);

// Puts such components to use elsewhere, as far as others can be split.
void replace_collapsed(State& state, Pass pass, Random& random);

}  // namespace loadstone::mixture
