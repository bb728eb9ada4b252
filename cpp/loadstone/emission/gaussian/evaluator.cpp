#include "loadstone/emission/gaussian/evaluator.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/emission/gaussian/student.hpp"

namespace loadstone::emission {

GaussianEvaluator::GaussianEvaluator(const GaussianEmission& emission, const Table& table,
                                     Indices active, Sums sums, Precision precision)
    : emission_(emission),
      active_(std::move(active)),
      sums_(sums),
      precision_(precision),
      reading_{table, emission.settings->centring},
      density_(emission.components, emission.degrees_of_freedom, active_,
               emission.settings->centring.centre, precision) {
  const std::vector<factor::Parameters>& components = emission.components;
  const Vector& centre = emission.settings->centring.centre;
  spare_zeros(reading_, centre, components.data(), length(components));
  for (const factor::Parameters& component : components)
    offsets_.push_back(component.mean - centre);
  if (!emission.settings->ties.any()) return;
  blur_.emplace(emission.settings->ties, reading_, length(components));
  for_each_active([&](Index k) { blur_->prepare(k, components[k], density_.posterior(k)); });
}

std::unique_ptr<Block> GaussianEvaluator::new_block() const {
  auto block = std::make_unique<GaussianBlock>();
  block->scratch.is_second_enough = sums_ == Sums::second;
  return block;
}

Boxed<Statistics> GaussianEvaluator::new_statistics() const {
  GaussianStatistics statistics;
  statistics.components.resize(offsets_.size());
  statistics.blurs.resize(offsets_.size());
  statistics.log_scales.setZero(length(offsets_));
  return statistics;
}

void GaussianEvaluator::log_density(RowIndices rows, Block& block) const {
  block.rows.read_both_ways(reading_, rows);
  if (precision_ == Precision::single) block.rows.add_pairs();
  density_.evaluate(static_cast<GaussianBlock&>(block), blur_ ? &*blur_ : nullptr);
}

void GaussianEvaluator::add(Block& any_block, Index c, const Lane& r,
                            Statistics& any_statistics) const {
  auto& block = static_cast<GaussianBlock&>(any_block);
  auto& statistics = static_cast<GaussianStatistics&>(any_statistics);
  const Index k = block.candidates[c];
  const factor::Inference& inference = block.inferences[c];
  const double degrees = emission_.degrees_of_freedom[k];

  const Lane w = std::isinf(degrees) ? r : Lane(r * expected_scale(degrees, inference));
  statistics.components[k].add(block.rows, offsets_[k], inference, r, w, block.scratch);
  if (blur_) blur_->add(block.rows, block.blurred, w, statistics.blurs[k]);
  if (!emission_.settings->fits_degrees) return;
  statistics.log_scales[k] +=
      (r * expected_log_scale(degrees, inference)).head(block.rows.size).sum();
}

void GaussianEvaluator::finish(Statistics& any_statistics) const {
  auto& statistics = static_cast<GaussianStatistics&>(any_statistics);
  for (Index k : active_) statistics.components[k].finish(reading_, offsets_[k]);
  if (!blur_) return;
  for_each_active([&](Index k) {
    blur_->finish(statistics.blurs[k], density_.posterior(k), statistics.components[k]);
  });
}

void GaussianEvaluator::for_each_active(const std::function<void(Index)>& body) const {
  // A product of p x q by q x q, and about ten sweeps over such a matrix.
  const double each = emission_.features() * emission_.work_per_cell() * (emission_.factors() + 20);
  parallel_for(length(active_), each * length(active_), [&](Index c, int) { body(active_[c]); });
}

}  // namespace loadstone::emission
