#include "loadstone/data/passes.hpp"
#include "loadstone/mixture/em.hpp"
#include "loadstone/mixture/student.hpp"

namespace loadstone::mixture {
namespace {

// A smaller responsibility is lost in the rounding of any sum that holds a whole row.
constexpr double kNegligibleLogShare = -35;

struct Sums {
  explicit Sums(Index components) {
    statistics.components.resize(components);
    statistics.log_scales = statistics.margins = Vector::Zero(components);
  }
  void operator+=(const Sums& other) {
    const Em::Statistics& more = other.statistics;
    statistics.evaluation.log_likelihood += more.evaluation.log_likelihood;
    statistics.exact_log_likelihood += more.exact_log_likelihood;
    statistics.weight += more.weight;
    statistics.log_scales += more.log_scales;
    statistics.margins += more.margins;
    for (Index k = 0; k < length(more.components); ++k) {
      statistics.components[k] += more.components[k];
    }
  }

  Em::Statistics statistics;
  Block block;
  factor::Statistics::Scratch scratch;
};

class Accumulator {
 public:
  Accumulator(Em& em, const Parameters& parameters)
      : em_(em),
        parameters_(parameters),
        density_(parameters, em.problem->centring.centre),
        occupied_(parameters.occupied()) {
    for (const factor::Parameters& component : parameters.components) {
      offsets_.push_back(component.mean - em.problem->centring.centre);
    }
  }

  Em::Statistics in_order() const {
    return reduce(em_.table, {kLanes, work_per_cell(length(occupied_))}, zero(),
                  [&](Range rows, Sums& sums) {
                    sums.block.candidates = occupied_;
                    add(rows, sums);
                  })
        .statistics;
  }

  Em::Statistics in_groups() const {
    if (length(occupied_) < parameters_.size()) {
      for (Support& support : em_.supports) support.keep_occupied(parameters_.weights);
    }
    const Grouping grouping(em_.supports, parameters_.size());
    const Index extra = std::clamp<Index>(length(occupied_) / 16, 2, 6);
    const double work = (work_per_cell(2 * extra) + kReadWork) * em_.table.size();
    return parallel_sum(length(grouping.blocks), work, zero(),
                        [&](Index index, Sums& sums) {
                          const Rows rows = grouping.rows(grouping.blocks[index]);
                          const Index best = em_.supports[rows[0]].best();
                          if (best == Support::kNone) {
                            sums.block.candidates = occupied_;
                          } else if (em_.pass == Pass::labelled) {
                            sums.block.candidates = {best};
                          } else {
                            list_candidates(em_.supports, rows, extra, sums.block.candidates);
                          }
                          add(rows, sums);
                        })
        .statistics;
  }

 private:
  std::function<Sums()> zero() const {
    return [this] { return Sums(parameters_.size()); };
  }
  double work_per_cell(Index candidates) const {
    return 2.0 * (candidates + 3) * (parameters_.factors() + 2);
  }

  void add(Rows rows, Sums& sums) const {
    Block& block = sums.block;
    Em::Statistics& statistics = sums.statistics;
    block.rows.read_both_ways(em_.table, rows, em_.problem->centring);
    const Lane weights = weights_of(em_.table, rows);
    const auto total = [&](const Lane& values) { return (weights * values).head(rows.size).sum(); };
    statistics.weight += weights.sum();

    density_.evaluate(block);
    if (em_.pass != Pass::pruned) {
      normalise(block, kNegligibleLogShare);
      statistics.exact_log_likelihood += total(block.log_density);
    }
    const bool truncate = em_.pass == Pass::pruned || em_.pass == Pass::searching;
    if (!em_.supports.empty() && em_.pass != Pass::labelled) {
      const Choice choice = choose_supports(block, rows, truncate, em_.supports);
      block.rows.require_finite(choice.bound);
      if (truncate) block.log_density = choice.bound;
      for (Index i = 0; i < rows.size; ++i) {
        statistics.margins[em_.supports[rows[i]].best()] += weights[i] * choice.margin[i];
      }
    }
    statistics.evaluation.log_likelihood += total(block.log_density);

    for (Index c = 0; c < block.count(); ++c) {
      const Lane r = block.responsibilities.col(c).array() * weights;
      if (!(r.sum() > 0)) continue;
      const Index k = block.candidates[c];
      const factor::Inference& inference = block.inferences[c];
      const double degrees = parameters_.degrees_of_freedom[k];

      const Lane w = std::isinf(degrees) ? r : Lane(r * expected_scale(degrees, inference));
      statistics.components[k].add(block.rows, offsets_[k], inference, r, w, sums.scratch);
      if (em_.problem->fits_degrees) {
        statistics.log_scales[k] +=
            (r * expected_log_scale(degrees, inference)).head(rows.size).sum();
      }
    }
  }

  Em& em_;
  const Parameters& parameters_;
  Density density_;
  Indices occupied_;
  std::vector<Vector> offsets_;
};

}  // namespace

Em::Statistics Em::accumulate(const Parameters& parameters) {
  const Accumulator accumulator(*this, parameters);
  const bool grouped = pass == Pass::pruned || pass == Pass::labelled;
  Statistics statistics = grouped ? accumulator.in_groups() : accumulator.in_order();
  Evaluation& evaluation = statistics.evaluation;
  evaluation.log_likelihood /= statistics.weight;
  statistics.exact_log_likelihood /= statistics.weight;
  // Distances cancel up to six digits where the noise is at its floor.
  evaluation.rounding = 1e-9 * table.columns + (pass == Pass::exact ? 0 : 4 * kSmallestShare);
  apply_prior(parameters, statistics);
  return statistics;
}

void Em::apply_prior(const Parameters& parameters, Statistics& statistics) const {
  statistics.evaluation.objective =
      statistics.evaluation.log_likelihood +
      problem->prior.log_density(parameters, problem->noise) / statistics.weight;
}

}  // namespace loadstone::mixture
