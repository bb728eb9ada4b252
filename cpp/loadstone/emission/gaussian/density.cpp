#include "loadstone/emission/gaussian/density.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/emission/gaussian/student.hpp"

namespace loadstone::emission {

GaussianDensity::GaussianDensity(const std::vector<factor::Parameters>& components,
                                 const Vector& degrees_of_freedom, const Indices& active,
                                 const Vector& centre)
    : degrees_of_freedom_(degrees_of_freedom), posteriors_(components.size()) {
  parallel_for(length(active), setup_work(components[0]) * length(active), [&](Index c, int) {
    posteriors_[active[c]].emplace(components[active[c]], centre);
  });
}

void GaussianDensity::evaluate(GaussianBlock& block, const Blur* blur) const {
  if (length(block.inferences) < block.count()) {
    block.inferences.resize(block.count());
    block.log_densities.resize(kLanes, block.count());
  }
  if (blur) {
    blur->read(block.rows, block.blurred);
    block.unpenalised.resize(kLanes, block.log_densities.cols());
  }
  for (Index c = 0; c < block.count(); ++c) {
    const Index k = block.candidates[c];
    factor::Inference& inference = block.inferences[c];
    posteriors_[k]->infer(block.rows, inference);
    const auto log_density = [&, degrees = degrees_of_freedom_[k]]() -> Lane {
      return std::isinf(degrees) ? inference.log_density()
                                 : student_log_density(degrees, inference);
    };
    if (blur) {
      block.unpenalised.col(c) = log_density();
      inference.distance += blur->distances(k, block.rows, block.blurred);
    }
    block.log_densities.col(c) = log_density();
  }
  block.rows.require_finite(block.inferences[0].distance);
}

}  // namespace loadstone::emission
