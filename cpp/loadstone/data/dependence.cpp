#include "loadstone/data/dependence.hpp"

#include <numeric>

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {

std::optional<Dependence> analyse_dependence(Correlation& correlation) {
  const Index p = correlation.size();
  if (!correlation.is_stored() || !can_analyse_dependence(p, correlation.rows()))
    return std::nullopt;

  const double threshold = std::clamp(30 * correlation.rounding(), 1e-10, 1e-5);
  const Orthogonalisation orthogonal = orthogonalise(correlation.matrix(), threshold);
  const Indices& independent = orthogonal.independent;
  Dependence dependence;
  if (length(independent) == p) {
    Vector sums = Vector::Zero(p), squares = sums;
    add_powers(sums.data(), squares.data(), orthogonal.coefficients, nullptr);
    dependence.unexplained = squares.cwiseInverse();
  }
  if (correlation.error() > 0 &&
      (length(independent) < p || dependence.unexplained.minCoeff() < 1e4 * correlation.error())) {
    correlation.refine();
    return analyse_dependence(correlation);
  }
  for (Index j = 0; j < p; ++j) {
    if (std::binary_search(independent.begin(), independent.end(), j)) continue;
    Indices& set = dependence.sets.emplace_back();
    for (Index i = 0; i <= j; ++i) {
      if (std::abs(orthogonal.coefficients(i, j)) > std::sqrt(threshold)) set.push_back(i);
    }
  }
  return dependence;
}

std::vector<Indices> find_copies(const ConstMatrixRef& images) {
  const Vector keys = images.col(0).cwiseAbs();
  const double close = 1e-7 * keys.mean();
  Indices order(images.rows());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](Index a, Index b) { return keys[a] < keys[b]; });

  std::vector<Indices> sets;
  std::vector<bool> taken(order.size());
  for (Index i = 0; i < length(order); ++i) {
    if (taken[i]) continue;
    Indices set;
    for (Index k = i + 1; k < length(order) && keys[order[k]] - keys[order[i]] < close; ++k) {
      const auto a = images.row(order[i]), b = images.row(order[k]);
      if (std::min((a - b).norm(), (a + b).norm()) >= 1e-7 * a.norm()) continue;
      set.push_back(order[k]);
      taken[k] = true;
    }
    if (set.empty()) continue;
    set.push_back(order[i]);
    std::sort(set.begin(), set.end());
    sets.push_back(std::move(set));
  }
  std::sort(sets.begin(), sets.end());
  return sets;
}

std::vector<Indices> in_columns_of(const Correlation& correlation, std::vector<Indices> sets) {
  for (Indices& set : sets) {
    for (Index& column : set) column = correlation.columns()[column];
  }
  return sets;
}

std::vector<Indices> dependent_columns(const Table& at_hand, const Source& source) {
  const auto search = [](const Source& rows) {
    const bool narrow = rows.columns() <= 256 && rows.columns() < rows.counted_rows();
    Correlation correlation(compute_moments(rows, narrow ? Second::full : Second::diagonal), rows);
    std::vector<Indices> sets;
    if (const auto dependence = analyse_dependence(correlation)) {
      sets = dependence->sets;
    } else if (rows.counted_rows() > 4 && correlation.size() > 0) {
      Random random(0);
      Matrix probes(correlation.size(), 3), images(correlation.size(), 3);
      for (double& probe : probes.reshaped()) probe = random.normal();
      correlation.apply(probes, images);
      sets = find_copies(images);
    }
    return in_columns_of(correlation, std::move(sets));
  };
  Random random(0);
  const Table sample = sample_rows(without_sequences(at_hand), 512, 8, random);
  const std::vector<Indices> suspects = search(sample);
  return suspects.empty() ? suspects : search(source.without_sequences().keeping(Keep::complete));
}

}  // namespace loadstone
