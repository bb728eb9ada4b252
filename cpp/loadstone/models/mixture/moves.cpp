#include "loadstone/models/mixture/moves.hpp"

#include "loadstone/models/mixture/split.hpp"

namespace loadstone::mixture {
namespace {

constexpr Index kMostMoves = 40;
// What splitting two merged clusters gains, about.
constexpr double kLargestGainPerCell = 0.2;
// In log-likelihood per row. Two halves of one cluster have less than 3.
constexpr double kClearMargin = 10;

// What splitting each component gained when it was last tried. Trying them all anew for every move
// would cost more than the rest of the fit.
struct Prospects {
  explicit Prospects(Index count)
      : gains(Vector::Constant(count, kInfinity)), weights(Vector::Zero(count)) {}

  // The components whose rows have changed, and the `count` best of the others.
  Indices worth_trying(const Parameters& parameters, Index count) {
    Indices order = parameters.occupied();
    for (Index k : order) {
      if (std::abs(parameters.weights[k] - weights[k]) < 0.2 * weights[k]) continue;
      gains[k] = kInfinity;
      ++count;
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return gains[a] > gains[b]; });
    order.resize(std::min(count, length(order)));
    return order;
  }

  void record(Index k, double gain, const Parameters& parameters) {
    gains[k] = gain;
    weights[k] = parameters.weights[k];
  }

  Vector gains;
  Vector weights;  // at that time
};

void vacate(State& state, const Indices& victims, Pass pass) {
  for (Index k : victims) state.parameters.weights[k] = 0;
  state.parameters.weights /= state.parameters.weights.sum();
  state.evaluate(pass);
  state.step(pass);
}

// Has an entry for every component, and tries the given ones.
std::vector<Split> try_splits(const State& state, const Grouping& grouping, const Indices& tried,
                              Prospects& prospects, Random& random) {
  const Parameters& parameters = state.parameters;
  std::vector<Random> generators;
  for (Index i = 0; i < length(tried); ++i) generators.push_back(random.split());
  std::vector<Split> splits(parameters.size());
  const double work =
      200.0 * (parameters.factors() + 2) * state.em.table().size() / parameters.size();
  parallel_for_uneven(length(tried), work * length(tried), [&](Index i, int) {
    const Index k = tried[i];
    splits[k] = split_component(state, k, grouping.rows(grouping.groups[k]), generators[i]);
    prospects.record(k, splits[k].gain, parameters);
  });
  return splits;
}

// Returns the number of vacancies filled. Each component splits at most once.
Index fill_vacancies(State& state, Pass pass, Prospects& prospects, Random& random) {
  Parameters& parameters = state.parameters;
  const Index count = parameters.size(), vacancies = count - length(parameters.occupied());
  if (vacancies == 0) return 0;
  const Indices tried = prospects.worth_trying(parameters, vacancies + 1);
  const Grouping grouping(state.em.supports, count);
  std::vector<Split> splits = try_splits(state, grouping, tried, prospects, random);

  Index filled = 0;
  for (Index vacancy = 0; vacancy < count; ++vacancy) {
    if (parameters.weights[vacancy] > 0) continue;
    const Index k = *std::max_element(tried.begin(), tried.end(), [&](Index a, Index b) {
      return splits[a].gain < splits[b].gain;
    });
    if (splits[k].gain == -kInfinity) break;
    Parameters& children = splits[k].children;
    const double weight = parameters.weights[k];
    for (Index child : {0, 1}) {
      const Index place = child == 0 ? k : vacancy;
      parameters.weights[place] = weight * children.weights[child];
      parameters.components[place] = std::move(children.components[child]);
      parameters.degrees_of_freedom[place] = children.degrees_of_freedom[child];
      prospects.weights[place] = 0;
    }
    const Rows rows = grouping.rows(grouping.groups[k]);
    for (Index i = 0; i < rows.size; ++i) state.em.supports[rows[i]].insert_second(vacancy);
    splits[k].gain = -kInfinity;
    ++filled;
  }
  if (filled > 0) state.evaluate(pass);
  return filled;
}

// About what the objective would lose without each component, if the others stayed as they are.
Vector losses(const State& state) {
  Vector loss = state.statistics.margins;
  for (Index k : state.parameters.occupied())
    loss[k] -= state.statistics.components[k].weight + state.unearned(k);
  return loss;
}

// Two components that share a cluster both look spare, so a victim's main heir is left alone.
Indices choose_victims(const State& state, Index count, std::vector<bool> spared) {
  const Supports& supports = state.em.supports;
  Indices order = state.parameters.occupied(), victims;
  const Vector loss = losses(state);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return loss[a] < loss[b]; });
  const Grouping grouping(supports, state.parameters.size());
  for (Index k : order) {
    if (length(victims) == std::min(count, length(order) - 1)) break;
    if (spared[k]) continue;
    victims.push_back(k);
    const Rows rows = grouping.rows(grouping.groups[k]);
    Indices heirs(state.parameters.size());
    for (Index i = 0; i < rows.size; ++i) {
      const Index second = supports[rows[i]].components[1];
      if (second != Support::kNone) ++heirs[second];
    }
    spared[std::max_element(heirs.begin(), heirs.end()) - heirs.begin()] = true;
  }
  return victims;
}

// Makes the move if it raises the objective, and returns the gain.
double try_move(State& state, const Indices& victims, Pass pass, const StoppingRule& steps,
                Prospects& prospects, Random& random) {
  State trial = state;
  vacate(trial, victims, pass);
  fill_vacancies(trial, pass, prospects, random);
  trial.climb(pass, steps);
  const double gain = trial.merit() - state.merit();
  const bool lost_one = trial.parameters.occupied().size() < state.parameters.occupied().size();
  if (gain < 1e-6 || lost_one) return 0;
  state = std::move(trial);
  return gain;
}

// A move gets further steps of EM, so it must beat what those would gain anyway. This takes one.
double measure_drift(State& state, Pass pass) {
  const double before = state.merit();
  state.step(pass);
  return 3 * std::max(state.merit() - before, 0.0);
}

// Whether its rows would do far worse in any other component, beyond what fitting them explains.
bool stands_apart(const State& state, Index k) {
  const Problem& problem = *state.em.problem;
  const double weight = state.statistics.components[k].weight;
  const double parameters =
      state.parameters.features() * (state.parameters.factors() + 2.0) / (problem.is_full ? 2 : 1);
  return state.statistics.margins[k] > kClearMargin * weight + 2 * parameters * problem.row_weight;
}

// A move needs a component to spare, or much to gain by a split. Here there is neither.
bool is_plainly_best(const State& state) {
  const Grouping grouping(state.em.supports, state.parameters.size());
  for (Index k = 0; k < state.parameters.size(); ++k) {
    if (!stands_apart(state, k) || !looks_whole(state, k, grouping.rows(grouping.groups[k])))
      return false;
  }
  return true;
}

Indices collapsed(const State& state) {
  Indices indices;
  const double least = std::min(0.5 * state.em.problem->row_weight,
                                0.5 * state.statistics.weight / state.parameters.size());
  for (Index k = 0; k < state.parameters.size(); ++k) {
    if (state.statistics.components[k].weight < least) indices.push_back(k);
  }
  return indices;
}

}  // namespace

void make_moves(State& state, Pass pass, double tolerance, Random& random,
                const std::function<void()>& before_move) {
  const Index count = state.parameters.size();
  // Small problems can afford to fail more often.
  const double step_work = state.em.table().size() * (count + 3) * (state.parameters.factors() + 2);
  const bool small = step_work < 2e7;
  const Index patience = small ? 4 : 2;
  Prospects prospects(count);
  std::vector<bool> spared(count);
  Index at_once = divide_up(count, 8), failures = 0;
  for (Index move = 0; move < kMostMoves && failures < patience; ++move) {
    if (failures == 0 && is_plainly_best(state)) return;
    before_move();
    const double drift = measure_drift(state, pass);
    Indices victims = choose_victims(state, at_once, spared);
    if (victims.empty()) {
      spared.assign(count, false);
      victims = choose_victims(state, at_once, spared);
    }
    const StoppingRule steps{tolerance, small ? 10 : 2};
    if (try_move(state, victims, pass, steps, prospects, random) > drift + tolerance) {
      failures = 0;
      spared.assign(count, false);
    } else {
      failures += at_once <= divide_up(count, 32);
      at_once = divide_up(at_once, 2);
      for (Index k : victims) spared[k] = length(victims) == 1;
    }
  }
}

void review_moves(State& state, Pass pass, double tolerance, Random& random) {
  const Index count = state.parameters.size();
  Prospects prospects(count);
  std::vector<bool> spared(count);
  state.step(pass);
  for (Index move = 0, failures = 0; move < kMostMoves && failures < 2; ++move) {
    if (failures == 0 && is_plainly_best(state)) return;
    Indices tried;
    for (Index k : prospects.worth_trying(state.parameters, 0)) {
      if (kLargestGainPerCell * state.parameters.weights[k] * state.em.table().columns >
          tolerance) {
        tried.push_back(k);
      } else {
        prospects.record(k, 0, state.parameters);
      }
    }
    try_splits(state, Grouping(state.em.supports, count), tried, prospects, random);
    double promise = 0;
    for (Index k : state.parameters.occupied()) promise = std::max(promise, prospects.gains[k]);
    if (promise < tolerance * state.statistics.weight) return;

    const double drift = measure_drift(state, pass);
    const Indices victims = choose_victims(state, 1, spared);
    if (victims.empty()) return;
    const bool paid =
        try_move(state, victims, pass, {tolerance, 1}, prospects, random) > drift + tolerance;
    failures = paid ? 0 : failures + 1;
    spared[victims[0]] = !paid;
  }
}

bool make_room(State& state, Newcomer newcomer) {
  Index victim;
  const double loss = losses(state).minCoeff(&victim);
  if (loss > newcomer.gain && stands_apart(state, victim)) return false;
  Parameters& parameters = state.parameters;
  const double share = newcomer.weight / state.statistics.weight;
  parameters.weights[victim] = 0;
  if (!(parameters.weights.sum() > 0 && share < 1)) return false;
  parameters.weights *= (1 - share) / parameters.weights.sum();
  parameters.weights[victim] = share;
  parameters.components[victim] = std::move(newcomer.component);
  return true;
}

bool has_collapsed(const State& state) { return !collapsed(state).empty(); }

void replace_collapsed(State& state, Pass pass, Random& random) {
  if (!has_collapsed(state)) return;
  vacate(state, collapsed(state), pass);
  Prospects prospects(state.parameters.size());
  for (int round = 0; round < 16; ++round) {
    if (fill_vacancies(state, pass, prospects, random) == 0) break;
  }
}

}  // namespace loadstone::mixture
