#include "loadstone/models/mixture/strays.hpp"

#include "loadstone/emission/gaussian/density.hpp"
#include "loadstone/models/mixture/gaussians.hpp"
#include "loadstone/models/mixture/scores.hpp"

namespace loadstone::mixture {
namespace {

struct Scored {
  Vector log_density, labels;
};

Scored scored(const Mixture& mixture, const Table& table) {
  Scored result{Vector(table.rows), Vector(table.rows)};
  score(parameters_of(mixture), table,
        {{result.log_density.data(), 1}, {result.labels.data(), 1}, {}, {}, {}});
  return result;
}

// Moves a copy of a row's own component to that row, and fits it to the strays that it then wins.
Newcomer grow_from(const State& state, const Table& strays, const Scored& before, Index seed,
                   std::vector<bool>& won) {
  Problem problem = state.em.problem->for_some_components();
  problem.reports_likelihood = true;
  State alone{{strays, &problem, Pass::exact, {}},
              state.mixture.copies_of(static_cast<Index>(before.labels[seed]), 1),
              {}};
  Vector& mean = gaussians_of(alone.mixture).components[0].mean;
  mean = cells_of(filled(select_rows(strays, {seed}), mean));

  // Returns the strays that the component wins, at the weight that it has so far.
  double weight = strays.weight(seed), gain = 0;
  const auto compete = [&] {
    const Eigen::ArrayXd gains =
        (scored(alone.mixture, strays).log_density - before.log_density).array() +
        std::log(weight / state.statistics.weight);
    Indices members;
    for (Index i = 0; i < strays.rows; ++i) {
      if (gains[i] <= 0) continue;
      members.push_back(i);
      won[i] = true;
    }
    const Vector weights = row_weights(strays)(members);
    weight = weights.sum();
    gain = weights.dot(gains(members).matrix());
    return members;
  };
  Indices members = compete();
  if (members.empty()) return {};
  alone.em.source = select_rows(strays, std::move(members));
  alone.evaluate(Pass::exact);
  alone.step(Pass::exact);
  if (compete().empty()) return {};
  const double owed = alone.statistics.evaluation.log_likelihood - alone.merit();
  return {gain - weight * (1 + owed), weight, std::move(alone.mixture.emission)};
}

}  // namespace

void Strays::note(const emission::Block& block, const Softmax& softmax, RowIndices rows,
                  const Lane& weights) {
  const auto& inferences = dynamic_cast<const emission::GaussianBlock&>(block).inferences;
  // The bound of Laurent and Massart on a chi-square.
  const Lane& features = inferences[0].features;
  Lane excess = -(features + 2 * (kPolicy.surprise * features).sqrt() + 2 * kPolicy.surprise);
  for (Index c = 0; c < block.count(); ++c) {
    excess += softmax.responsibilities.col(c).array() * inferences[c].distance;
  }
  for (Index i = 0; i < rows.size; ++i) {
    if (excess[i] > 0 && weights[i] > 0) rows_.push_back({excess[i], weights[i], rows[i], {}});
  }
  if (length(rows_) > 8 * kPolicy.most_strays) keep_farthest();
}

void Strays::finish(const Table& table) {
  keep_farthest();
  for (Row& row : rows_) row.cells = cells_of(select_rows(table, {row.number}));
}

void Strays::operator+=(const Strays& more) {
  rows_.insert(rows_.end(), more.rows_.begin(), more.rows_.end());
  keep_farthest();
}

void Strays::keep_farthest() {
  std::stable_sort(rows_.begin(), rows_.end(),
                   [](const Row& a, const Row& b) { return a.excess > b.excess; });
  rows_.resize(std::min(length(rows_), kPolicy.most_strays));
}

Table Strays::table() const {
  Matrix cells(rows_[0].cells.size(), length(rows_));
  Vector weights(length(rows_));
  for (Index i = 0; i < length(rows_); ++i) {
    cells.col(i) = rows_[i].cells;
    weights[i] = rows_[i].weight;
  }
  return owning_table(std::move(cells), std::move(weights));
}

Newcomer fit_strays(const State& state) {
  if (state.statistics.strays.empty()) return {};
  const Table strays = state.statistics.strays.table();
  const Scored before = scored(state.mixture, strays);
  std::vector<bool> won(strays.rows);
  Newcomer best;
  for (Index seed = 0, tried = 0; seed < strays.rows && tried < kPolicy.stray_seeds; ++seed) {
    if (won[seed]) continue;
    Newcomer newcomer = grow_from(state, strays, before, seed, won);
    if (newcomer.gain > best.gain) best = std::move(newcomer);
    // Lone outliers may fill the first places, so the seeds are spread over the list.
    seed += ++tried * strays.rows / kPolicy.seed_spacing;
  }
  return best;
}

}  // namespace loadstone::mixture
