// Ways out of a local maximum, for a model that shares its rows among components.
//
// EM cannot move a component from where two share a cluster to where one covers two. A move vacates
// the components that would be missed least, lets the others take over their rows, and fills the
// vacancies by splitting those that gain most. It stands only if the merit has risen.
//
// A Search is a fit in progress that can be copied, and has:
//
//     Index size()                the number of components
//     Indices occupied()          those that are not vacant
//     double merit()              what moves raise, for each row
//     Vector losses()             about what the merit would lose without each component
//     Index heir(k)               the component that would take most of k's rows
//     void vacate(victims)        and lets the others settle for a step
//     void fill_vacancies()       by splits, as far as it can
//     void climb(StoppingRule)    steps of EM
//     void step()                 one of them
//     bool is_plainly_best()      whether no move can pay; it may always say false
//     void before_move()          which may change how the merit is measured

#pragma once

#include "loadstone/solver/convergence.hpp"

namespace loadstone {

struct MoveRule {
  double tolerance = 0;  // a move that gains less has failed
  Index patience = 2;    // this many failures in a row end the search
  Index steps = 2;       // of EM, after each move
  Index most_moves = 40;
  // The first move vacates one component in this many, and each failure halves their number.
  Index first_batch = 8;
  // Failures count only once a move vacates no more than one in this many.
  Index last_batch = 32;
  // A move gets further steps of EM, so it must beat what this many would gain anyway.
  double drift_steps = 3;
};

// Two components that share a cluster both look spare, so a victim's heir is left alone.
template <class Search>
Indices choose_victims(const Search& search, Index count, std::vector<bool> spared) {
  Indices order = search.occupied(), victims;
  const Vector loss = search.losses();
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return loss[a] < loss[b]; });
  for (Index k : order) {
    if (length(victims) == std::min(count, length(order) - 1)) break;
    if (spared[k]) continue;
    victims.push_back(k);
    spared[search.heir(k)] = true;
  }
  return victims;
}

// Takes a step, and returns its gain.
template <class Search>
double measure_drift(Search& search) {
  const double before = search.merit();
  search.step();
  return std::max(search.merit() - before, 0.0);
}

// Makes the move if it raises the merit by more than rounding, and returns the gain.
template <class Search>
double try_move(Search& search, const Indices& victims, const StoppingRule& steps) {
  Search trial = search;
  trial.vacate(victims);
  trial.fill_vacancies();
  trial.climb(steps);
  const double gain = trial.merit() - search.merit();
  if (gain < 1e-6 || trial.occupied().size() < search.occupied().size()) return 0;
  search = std::move(trial);
  return gain;
}

// Moves until that stops paying.
template <class Search>
void move_components(Search& search, const MoveRule& rule) {
  const Index count = search.size();
  std::vector<bool> spared(count);
  Index at_once = divide_up(count, rule.first_batch), failures = 0;
  for (Index move = 0; move < rule.most_moves && failures < rule.patience; ++move) {
    if (failures == 0 && search.is_plainly_best()) return;
    search.before_move();
    const double drift = rule.drift_steps * measure_drift(search);
    Indices victims = choose_victims(search, at_once, spared);
    if (victims.empty()) {
      spared.assign(count, false);
      victims = choose_victims(search, at_once, spared);
    }
    if (try_move(search, victims, {rule.tolerance, rule.steps}) > drift + rule.tolerance) {
      failures = 0;
      spared.assign(count, false);
    } else {
      failures += at_once <= divide_up(count, rule.last_batch);
      at_once = divide_up(at_once, 2);
      for (Index k : victims) spared[k] = length(victims) == 1;
    }
  }
}

}  // namespace loadstone
