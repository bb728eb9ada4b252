#include "loadstone/models/mixture/density.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/models/mixture/student.hpp"

namespace loadstone::mixture {

Density::Density(const Parameters& parameters, const Vector& centre)
    : parameters_(parameters), posteriors_(parameters.size()) {
  const double q = parameters.factors(), work = (12 * q * q + 1200) * parameters.features();
  parallel_for(parameters.size(), work * parameters.size(), [&](Index k, int) {
    if (parameters.weights[k] > 0) posteriors_[k].emplace(parameters.components[k], centre);
  });
}

void Density::evaluate(Block& block, const Blur* blur) const {
  if (length(block.inferences) < block.count()) {
    block.inferences.resize(block.count());
    block.log_joint.resize(kLanes, block.count());
    block.responsibilities.resize(kLanes, block.count());
  }
  if (blur) {
    blur->read(block.rows, block.blurred);
    block.sharp_joint.resize(kLanes, block.log_joint.cols());
  }
  for (Index c = 0; c < block.count(); ++c) {
    const Index k = block.candidates[c];
    factor::Inference& inference = block.inferences[c];
    posteriors_[k]->infer(block.rows, inference);
    const double degrees = parameters_.degrees_of_freedom[k];
    const auto log_joint = [&, log_weight = std::log(parameters_.weights[k])]() -> Lane {
      return log_weight + (std::isinf(degrees) ? inference.log_density()
                                               : student_log_density(degrees, inference));
    };
    if (blur) {
      block.sharp_joint.col(c) = log_joint();
      inference.distance += blur->distances(k, block.rows, block.blurred);
    }
    block.log_joint.col(c) = log_joint();
  }
}

void Density::infer(const Reading& reading, Range rows, const Indices& candidates,
                    Block& block) const {
  block.candidates = candidates;
  block.rows.read(reading, rows);
  block.rows.find_holes();
  evaluate(block);
  normalise(block);
}

void normalise(Block& block, double cutoff) {
  block.rows.require_finite(block.inferences[0].distance);
  Lane top = block.log_joint.col(0), total = Lane::Zero();
  for (Index c = 1; c < block.count(); ++c) top = top.max(block.log_joint.col(c).array());
  for (Index c = 0; c < block.count(); ++c) {
    const Lane gap = block.log_joint.col(c).array() - top;
    Lane share = Lane::Zero();
    if (gap.maxCoeff() > cutoff) share = gap.max(cutoff).exp();
    for (Index i = 0; i < kLanes; ++i) share[i] = gap[i] > cutoff ? share[i] : 0;
    block.responsibilities.col(c) = share;
    total += share;
  }
  block.responsibilities.leftCols(block.count()).array().colwise() *= Lane(total.inverse());
  block.log_density = top + total.log();
  block.rows.require_finite(block.log_density);
}

Lane cost_of_blur(const Block& block) {
  const auto log_sum = [&](const Lanes& terms) -> Lane {
    const Lane top = terms.leftCols(block.count()).rowwise().maxCoeff();
    Lane total = Lane::Zero();
    for (Index c = 0; c < block.count(); ++c)
      total += (terms.col(c).array() - top).max(-60.0).exp();
    return top + total.log();
  };
  return log_sum(block.sharp_joint) - log_sum(block.log_joint);
}

}  // namespace loadstone::mixture
