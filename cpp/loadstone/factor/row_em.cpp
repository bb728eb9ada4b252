#include "loadstone/factor/row_em.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone::factor {
namespace {

struct RowSums {
  void operator+=(const RowSums& other) {
    statistics += other.statistics;
    log_likelihood += other.log_likelihood;
  }

  Statistics statistics;
  double log_likelihood = 0;
  RowLanes rows;
  Inference inference;
  Statistics::Scratch scratch;
};

// The expectations of what rows would add, with E[d d'] = R R' + diag(psi) for R = (gap, L).
RowSums sums_of(const Past& past, const Parameters& model, const Posterior& posterior) {
  const Index p = model.features(), q = model.factors();
  const Matrix regression = posterior.regression();
  Matrix root(p, past.model.factors() + 1);
  root << past.model.mean - model.mean, past.model.loadings;

  RowSums sums;
  Statistics& statistics = sums.statistics;
  statistics.weight = past.weight;
  statistics.squares = past.weight * (root.rowwise().squaredNorm() + past.model.noise_variance);
  statistics.cross.resize(p, q + 1);
  statistics.cross << root.col(0), product(root, inner_products(root, regression)) +
                                       past.model.noise_variance.asDiagonal() * regression;
  statistics.cross *= past.weight;
  statistics.second = past.weight * Matrix::Identity(q + 1, q + 1);
  const Matrix moments = inner_products(regression, statistics.cross);
  statistics.second.bottomRows(q) += moments;
  statistics.second.row(0).tail(q) = moments.col(0);

  const double features = (model.noise_variance.array() > 0).count();
  const double distance =
      statistics.squares.dot(model.noise_precision()) - moments.rightCols(q).trace();
  sums.log_likelihood =
      -0.5 * (past.weight * (features * kLogTwoPi + posterior.log_determinant()) + distance);
  return sums;
}

}  // namespace

RowEm::Statistics RowEm::accumulate(const Parameters& model) const {
  const Posterior posterior(model, Vector::Zero(model.features()));
  const double q = model.factors();
  RowSums total = past ? sums_of(*past, model, posterior) : RowSums{};
  for (const Table& part : parts) {
    const auto add = [&](Range rows, RowSums& sums) {
      sums.rows.read_both_ways(part, rows, standardiser);
      posterior.infer(sums.rows, sums.inference);
      const Lane weights = weights_of(part, rows);
      sums.log_likelihood += (weights * sums.inference.log_density()).head(rows.size).sum();
      sums.statistics.add(sums.rows, model.mean, sums.inference, weights, weights, sums.scratch);
    };
    total += reduce(part, {kLanes, 50 + q * (q + 10)}, [] { return RowSums{}; }, add);
  }
  const double value = total.log_likelihood / total.statistics.weight;
  const double rounding = 64 * kEpsilon * model.noise_precision().sum();
  return {{value, value, rounding}, std::move(total.statistics)};
}

Parameters RowEm::update(const Parameters& model, const Statistics& statistics) const {
  Regression regression = regress(model, statistics.sums);
  const Vector noise =
      (regression.counts.array() > 0)
          .select(regression.residual.cwiseQuotient(regression.counts), model.noise_variance);
  return {std::move(regression.mean), std::move(regression.loadings),
          (standardiser.scale.array() > 0).select(noise.cwiseMax(min_uniqueness), 0.0)};
}

}  // namespace loadstone::factor
