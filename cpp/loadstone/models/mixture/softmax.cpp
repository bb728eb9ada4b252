#include "loadstone/models/mixture/softmax.hpp"

namespace loadstone::mixture {

void Softmax::weigh(const emission::Block& block, const Vector& log_weights) {
  log_joint.resize(kLanes, block.log_densities.cols());
  responsibilities.resize(kLanes, block.log_densities.cols());
  for (Index c = 0; c < block.count(); ++c) {
    log_joint.col(c) = block.log_densities.col(c).array() + log_weights[block.candidates[c]];
  }
}

void Softmax::normalise(const emission::Block& block, double cutoff) {
  Lane top = log_joint.col(0), total = Lane::Zero();
  for (Index c = 1; c < block.count(); ++c) top = top.max(log_joint.col(c).array());
  for (Index c = 0; c < block.count(); ++c) {
    const Lane gap = log_joint.col(c).array() - top;
    Lane share = Lane::Zero();
    if (gap.maxCoeff() > cutoff) share = gap.max(cutoff).exp();
    for (Index i = 0; i < kLanes; ++i) share[i] = gap[i] > cutoff ? share[i] : 0;
    responsibilities.col(c) = share;
    total += share;
  }
  responsibilities.leftCols(block.count()).array().colwise() *= Lane(total.inverse());
  log_density = top + total.log();
  block.rows.require_finite(log_density);
}

void Softmax::harden(const emission::Block& block) {
  Lane best = Lane::Zero();
  log_density = log_joint.col(0);
  for (Index c = 1; c < block.count(); ++c) {
    for (Index i = 0; i < kLanes; ++i) best[i] = log_joint(i, c) > log_density[i] ? c : best[i];
    log_density = log_density.max(log_joint.col(c).array());
  }
  responsibilities.leftCols(block.count()).setZero();
  for (Index i = 0; i < kLanes; ++i) responsibilities(i, static_cast<Index>(best[i])) = 1;
  block.rows.require_finite(log_density);
}

Lane cost_of_penalties(const emission::Block& block, const Vector& log_weights) {
  const auto log_sum = [&](const Lanes& densities) -> Lane {
    const auto term = [&](Index c) -> Lane {
      return densities.col(c).array() + log_weights[block.candidates[c]];
    };
    Lane top = term(0), total = Lane::Zero();
    for (Index c = 1; c < block.count(); ++c) top = top.max(term(c));
    // Smaller terms are lost in rounding, and slow to compute.
    for (Index c = 0; c < block.count(); ++c) total += (term(c) - top).max(-60.0).exp();
    return top + total.log();
  };
  return log_sum(block.unpenalised) - log_sum(block.log_densities);
}

}  // namespace loadstone::mixture
