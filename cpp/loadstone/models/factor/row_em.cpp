#include "loadstone/models/factor/row_em.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::factor {
namespace {

struct RowJob {
  static constexpr const char* kName = "factor rows";
  using Result = RowSums;
  struct Own : RowSums {
    RowLanes rows;
    Inference inference;
    Statistics::Scratch scratch;
  };

  RowSums run(const Part& part) const {
    const Vector zero = Vector::Zero(model.features());
    const Posterior posterior(model, zero);
    Reading reading{part.table, standardiser};
    spare_zeros(reading, zero, &model, 1);
    const auto add = [&](Range rows, Own& sums) {
      sums.rows.read_both_ways(reading, rows);
      posterior.infer(sums.rows, sums.inference);
      const Lane weights = weights_of(part.table, rows);
      sums.log_likelihood += (weights * sums.inference.log_density()).head(rows.size).sum();
      sums.statistics.add(sums.rows, model.mean, sums.inference, weights, weights, sums.scratch);
    };
    const double q = model.factors();
    const Blocking pass{kLanes, 50 + q * (q + 10), zero.size() * (q + 3) * (q + 3) / 2};
    RowSums sums = reduce(part.table, pass, [] { return Own{}; }, add);
    sums.statistics.finish(reading, model.mean);
    return sums;
  }
  void fields(Archive& archive) { archive(standardiser.centre, standardiser.scale, model); }

  Standardiser standardiser;
  Parameters model;
};

}  // namespace

// E[d d'] = R R' + diag(psi), for R = (gap, L).
RowSums sums_of(const Past& past, const Parameters& model) {
  const Posterior posterior(model, model.mean);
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

Table stand_in_for_columns(const Vector& mean, const Vector& variance, double weight) {
  Matrix cells(mean.size(), 2);
  cells << mean + variance.cwiseSqrt(), mean - variance.cwiseSqrt();
  return owning_table(std::move(cells), Vector::Constant(2, weight / 2));
}

RowEm::Statistics RowEm::accumulate(const Parameters& model) const {
  RowSums total = source.reduce(RowJob{standardiser, model});
  if (past) total += sums_of(*past, model);
  const double value = total.log_likelihood / total.statistics.weight;
  const double rounding = 64 * kEpsilon * model.noise_precision().sum();
  const Shrinkage scarce = shrinkage(model.factors());
  const double penalty = scarce.penalty(model) / total.statistics.weight;
  return {{value, value + penalty, rounding, scarce.outweighs_rows()}, std::move(total.statistics)};
}

Parameters RowEm::update(const Parameters& model, const Statistics& statistics) const {
  const Shrinkage scarce = shrinkage(model.factors());
  Regression regression = scarce.empty() ? regress(model, statistics.sums)
                                         : regress_with_ridges(model, statistics.sums,
                                                               scarce.ridges(model.noise_variance),
                                                               scarce.outweighs_rows());
  scarce.add_pseudo_cells(model, regression);
  const Vector noise =
      (regression.counts.array() > 0)
          .select(regression.residual.cwiseQuotient(regression.counts), model.noise_variance);
  return {std::move(regression.mean), std::move(regression.loadings),
          (standardiser.scale.array() > 0).select(noise.cwiseMax(min_uniqueness), 0.0)};
}

}  // namespace loadstone::factor
