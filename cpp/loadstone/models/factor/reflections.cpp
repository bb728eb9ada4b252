#include "loadstone/models/factor/reflections.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {

Reflections::Reflections(const Source& source) : seen_(source.columns()) {
  constexpr Index kMostGroups = 64;
  const Index p = source.columns();
  Random random(0);
  const Table sample =
      source.sample(std::clamp<Index>(2'000'000 / p, 128, Seen().size()), 1, random);
  const Standardiser as_given = Standardiser::centring(Vector::Zero(p));
  Vector cells(p);
  for (Index row = 0; row < sample.rows; ++row) {
    read_block(sample, Range{row, 1}, {0, p}, as_given, cells);
    for (Index j = 0; j < p; ++j) seen_[j][row] = !std::isnan(cells[j]);
  }

  // Two columns go together if their holes correlate well beyond chance.
  const double n = sample.rows;
  const auto correlation = [&](Index i, Index j) {
    const double a = seen_[i].count() / n, b = seen_[j].count() / n;
    return ((seen_[i] & seen_[j]).count() / n - a * b) / std::sqrt(a * (1 - a) * b * (1 - b));
  };
  std::vector<Indices> groups;
  for (Index j = 0; j < p; ++j) {
    if (seen_[j].count() > 0.8 * n) continue;
    const auto joins = [&](const Indices& group) {
      return correlation(group[0], j) > std::max(0.65, 5 / std::sqrt(n));
    };
    const auto found = std::find_if(groups.begin(), groups.end(), joins);
    if (found != groups.end()) {
      found->push_back(j);
    } else if (length(groups) < kMostGroups) {
      groups.push_back({j});
    }
  }
  groups.erase(std::remove_if(groups.begin(), groups.end(),
                              [](const Indices& group) { return group.size() < 2; }),
               groups.end());

  // Groups that all meet each other are tied directly.
  bool apart = false;
  for (const Indices& a : groups) {
    for (const Indices& b : groups) apart = apart || (seen_[a[0]] & seen_[b[0]]).count() < 0.02 * n;
  }
  if (!apart) return;
  sets_ = groups;
  Indices run = groups[0];
  for (Index g = 1; g + 2 < length(groups); ++g) {
    run.insert(run.end(), groups[g].begin(), groups[g].end());
    sets_.push_back(run);
  }
}

Parameters Reflections::apply(Index index, Parameters model) const {
  const Indices& set = sets_[index];
  Seen rows;
  for (Index j : set) rows |= seen_[j];
  Vector ties = model.noise_precision().cwiseMin(20.0);
  for (Index j = 0; j < ties.size(); ++j) ties[j] *= (seen_[j] & rows).count();
  ties(set).setZero();
  const Vector loosest = eigensystem(weighted_inner_products(model.loadings, ties, model.loadings))
                             .vectors.rightCols(1);
  for (Index j : set)
    model.loadings.row(j) -= 2 * model.loadings.row(j).dot(loosest) * loosest.transpose();
  return model;
}

}  // namespace loadstone::factor
