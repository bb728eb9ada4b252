#include "loadstone/emission/gaussian/density.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/emission/gaussian/student.hpp"

namespace loadstone::emission {

// More than this do not stay in the second-level cache from block to block.
constexpr Index kCachedCandidates = 256;
constexpr Index kSharedSize = 500'000;  // in loadings

GaussianDensity::GaussianDensity(const std::vector<factor::Parameters>& components,
                                 const Vector& degrees_of_freedom, const Indices& active,
                                 const Vector& centre, Precision precision)
    : degrees_of_freedom_(degrees_of_freedom),
      component_size_(components[0].loadings.size()),
      posteriors_(components.size()) {
  parallel_for(length(active), setup_work(components[0]) * length(active), [&](Index c, int) {
    const factor::Parameters& component = components[active[c]];
    factor::Posterior& posterior = posteriors_[active[c]].emplace(component, centre);
    if (precision == Precision::single) posterior.prepare_rough_floats(component);
  });
}

bool GaussianDensity::prepare_floats(const std::vector<factor::Parameters>& components) {
  for (Index k = 0; k < length(components); ++k) {
    if (posteriors_[k] && !posteriors_[k]->prepare_floats(components[k])) return false;
  }
  return true;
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
  // Large components are shared among threads, if these are not busy with other rows.
  const bool is_shared = block.count() > 1 && block.count() <= kCachedCandidates &&
                         block.count() * component_size_ > kSharedSize;
  if (is_shared) {
    parallel_for(block.count(), 2.0 * kLanes * block.count() * component_size_, [&](Index c, int) {
      posteriors_[block.candidates[c]]->infer(block.rows, block.inferences[c]);
    });
  }
  for (Index c = 0; c < block.count(); ++c) {
    const Index k = block.candidates[c];
    factor::Inference& inference = block.inferences[c];
    if (c + 1 < block.count() && block.count() > kCachedCandidates) {
      posteriors_[block.candidates[c + 1]]->prefetch(block.rows, block.inferences[c + 1]);
    }
    if (!is_shared) posteriors_[k]->infer(block.rows, inference);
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
  if (!block.rows.has_pairs) block.rows.require_finite(block.inferences[0].distance);
}

}  // namespace loadstone::emission
