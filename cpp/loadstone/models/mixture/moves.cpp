#include "loadstone/models/mixture/moves.hpp"

#include "loadstone/models/mixture/split.hpp"

namespace loadstone::mixture {
namespace {

// What splitting each component gained when it was last tried. Trying them all anew for every move
// would cost more than the rest of the fit.
struct Prospects {
  explicit Prospects(Index count)
      : gains(Vector::Constant(count, kInfinity)), weights(Vector::Zero(count)) {}

  // The components whose rows have changed, and the `count` best of the others.
  Indices worth_trying(const Mixture& mixture, Index count) {
    Indices order = mixture.occupied();
    for (Index k : order) {
      if (std::abs(mixture.weights[k] - weights[k]) < kPolicy.stale_change * weights[k]) continue;
      gains[k] = kInfinity;
      ++count;
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return gains[a] > gains[b]; });
    order.resize(std::min(count, length(order)));
    return order;
  }

  void record(Index k, double gain, const Mixture& mixture) {
    gains[k] = gain;
    weights[k] = mixture.weights[k];
  }

  Vector gains;
  Vector weights;  // at that time
};

void vacate(State& state, const Indices& victims, Pass pass) {
  for (Index k : victims) state.mixture.weights[k] = 0;
  state.mixture.weights /= state.mixture.weights.sum();
  state.evaluate(pass);
  state.step(pass);
}

// Has an entry for every component, and tries the given ones.
std::vector<Split> try_splits(const State& state, const Grouping& grouping, const Indices& tried,
                              Prospects& prospects, Random& random) {
  const Mixture& mixture = state.mixture;
  std::vector<Random> generators;
  for (Index i = 0; i < length(tried); ++i) generators.push_back(random.split());
  std::vector<Split> splits(mixture.size());
  const double work =
      200.0 * mixture.emission->work_per_cell() * state.em.table().size() / mixture.size();
  parallel_for_uneven(length(tried), work * length(tried), [&](Index i, int) {
    const Index k = tried[i];
    splits[k] = split_component(state, k, grouping.rows(grouping.groups[k]), generators[i]);
    prospects.record(k, splits[k].gain, mixture);
  });
  return splits;
}

// Returns the number of vacancies filled. Each component splits at most once.
Index fill_vacancies(State& state, Pass pass, Prospects& prospects, Random& random) {
  Mixture& mixture = state.mixture;
  const Index count = mixture.size(), vacancies = count - length(mixture.occupied());
  if (vacancies == 0) return 0;
  const Indices tried = prospects.worth_trying(mixture, vacancies + 1);
  const Grouping grouping(state.em.supports, count);
  std::vector<Split> splits = try_splits(state, grouping, tried, prospects, random);

  Index filled = 0;
  for (Index vacancy = 0; vacancy < count; ++vacancy) {
    if (mixture.weights[vacancy] > 0) continue;
    const Index k = *std::max_element(tried.begin(), tried.end(), [&](Index a, Index b) {
      return splits[a].gain < splits[b].gain;
    });
    if (splits[k].gain == -kInfinity) break;
    Mixture& children = splits[k].children;
    const double weight = mixture.weights[k];
    for (Index child : {0, 1}) {
      const Index place = child == 0 ? k : vacancy;
      mixture.weights[place] = weight * children.weights[child];
      mixture.emission->replace(place, *children.emission, child);
      prospects.weights[place] = 0;
    }
    const RowIndices rows = grouping.rows(grouping.groups[k]);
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
  // The other components' weights would grow, which gives back about one for each row.
  const double regained = state.em.problem->hard_labels ? 0 : 1;
  for (Index k : state.mixture.occupied())
    loss[k] -= regained * state.statistics.sizes[k] + state.optimism(k);
  return loss;
}

// Whether its rows would do far worse in any other component.
bool stands_apart(const State& state, Index k) {
  return state.statistics.margins[k] > kPolicy.clear_margin * state.statistics.sizes[k];
}

// A move needs a component to spare, or much to gain by a split. Here there is neither.
bool is_plainly_best(const State& state) {
  const Grouping grouping(state.em.supports, state.mixture.size());
  for (Index k = 0; k < state.mixture.size(); ++k) {
    if (!stands_apart(state, k) || !looks_whole(state, k, grouping.rows(grouping.groups[k])))
      return false;
  }
  return true;
}

Indices collapsed(const State& state) {
  Indices indices;
  // With more components than rows, they must not all count as collapsed.
  const double mean_size = state.statistics.weight / state.mixture.size();
  const double least = kPolicy.collapsed_rows * std::min(state.em.problem->row_weight, mean_size);
  for (Index k = 0; k < state.mixture.size(); ++k) {
    if (state.statistics.sizes[k] < least) indices.push_back(k);
  }
  return indices;
}

// The Search of solver/moves.hpp.
struct MixtureSearch {
  Index size() const { return state.mixture.size(); }
  Indices occupied() const { return state.mixture.occupied(); }
  double merit() const { return state.merit(); }
  Vector losses() const { return mixture::losses(state); }
  Index heir(Index k) const {
    Indices inherited(size());
    for (const Support& support : state.em.supports) {
      const Index second = support.components[1];
      if (support.best() == k && second != Support::kNone) ++inherited[second];
    }
    return std::max_element(inherited.begin(), inherited.end()) - inherited.begin();
  }
  void vacate(const Indices& victims) { mixture::vacate(state, victims, pass); }
  void fill_vacancies() { mixture::fill_vacancies(state, pass, *prospects, *random); }
  void climb(const StoppingRule& rule) { state.climb(pass, rule); }
  void step() { state.step(pass); }
  bool is_plainly_best() const { return mixture::is_plainly_best(state); }
  void before_move() {
    if (prepare) prepare(state);
  }

  State state;
  Pass pass;
  Prospects* prospects;  // what a failed move has learnt is kept
  Random* random;
  std::function<void(State&)> prepare = {};
};

}  // namespace

MoveRule usual_move_rule(const State& state, double tolerance) {
  // Small problems can afford to fail more often.
  const Table& table = state.em.table();
  const double step_work = (table.rows + kPolicy.setup_rows) * table.columns *
                           (state.mixture.size() + 3) * state.mixture.emission->work_per_cell();
  const bool small = step_work < kPolicy.small_work;
  return {tolerance,
          small ? kPolicy.small_patience : kPolicy.patience,
          small ? kPolicy.small_steps_after_move : kPolicy.steps_after_move,
          kPolicy.most_moves,
          kPolicy.first_batch,
          kPolicy.last_batch,
          kPolicy.drift_steps};
}

void make_moves(State& state, Pass pass, const MoveRule& rule, Random& random,
                const std::function<void(State&)>& before_move) {
  Prospects prospects(state.mixture.size());
  MixtureSearch search{std::move(state), pass, &prospects, &random, before_move};
  move_components(search, rule);
  state = std::move(search.state);
}

void review_moves(State& reviewed, Pass pass, double tolerance, Random& random) {
  const Index count = reviewed.mixture.size();
  Prospects prospects(count);
  MixtureSearch search{std::move(reviewed), pass, &prospects, &random};
  State& state = search.state;
  std::vector<bool> spared(count);
  state.step(pass);
  for (Index move = 0, failures = 0;
       move < kPolicy.most_moves && failures < kPolicy.review_patience; ++move) {
    if (failures == 0 && is_plainly_best(state)) break;
    Indices tried;
    for (Index k : prospects.worth_trying(state.mixture, 0)) {
      if (kPolicy.gain_per_cell * state.mixture.weights[k] * state.em.table().columns > tolerance) {
        tried.push_back(k);
      } else {
        prospects.record(k, 0, state.mixture);
      }
    }
    try_splits(state, Grouping(state.em.supports, count), tried, prospects, random);
    double promise = 0;
    for (Index k : state.mixture.occupied()) promise = std::max(promise, prospects.gains[k]);
    if (promise < tolerance * state.statistics.weight) break;

    const double drift = kPolicy.drift_steps * measure_drift(search);
    const Indices victims = choose_victims(search, 1, spared);
    if (victims.empty()) break;
    const bool paid = try_move(search, victims, {tolerance, 1}) > drift + tolerance;
    failures = paid ? 0 : failures + 1;
    spared[victims[0]] = !paid;
  }
  reviewed = std::move(state);
}

bool make_room(State& state, Newcomer newcomer) {
  Index victim;
  const double loss = losses(state).minCoeff(&victim);
  if (loss > newcomer.gain && stands_apart(state, victim)) return false;
  Mixture& mixture = state.mixture;
  const double share = newcomer.weight / state.statistics.weight;
  mixture.weights[victim] = 0;
  if (!(mixture.weights.sum() > 0 && share < 1)) return false;
  mixture.weights *= (1 - share) / mixture.weights.sum();
  mixture.weights[victim] = share;
  mixture.emission->replace(victim, *newcomer.emission, 0);
  return true;
}

bool has_separate_clusters(const State& state) {
  Index apart = 0;
  for (Index k : state.mixture.occupied()) apart += stands_apart(state, k);
  return 2 * apart > state.mixture.size();
}

bool has_collapsed(const State& state) { return !collapsed(state).empty(); }

void replace_collapsed(State& state, Pass pass, Random& random) {
  if (!has_collapsed(state)) return;
  vacate(state, collapsed(state), pass);
  Prospects prospects(state.mixture.size());
  while (fill_vacancies(state, pass, prospects, random) > 0) continue;
}

}  // namespace loadstone::mixture
