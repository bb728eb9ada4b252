#include "loadstone/models/mixture/scores.hpp"

#include "loadstone/data/passes.hpp"

namespace loadstone::mixture {

Scorer::Scorer(Parameters parameters)
    : parameters_(std::move(parameters)),
      occupied_(parameters_.occupied()),
      centring_(Standardiser::centring(parameters_.mean())),
      density_(parameters_, centring_.centre) {
  density_.prepare_floats(parameters_);
}

void Scorer::score(const Table& table, const Outputs& outputs) const {
  struct Scratch {
    ScoredBlock block;
    Matrix means, chosen;
  };
  require_columns(table.columns, parameters_.features());
  const Index q = parameters_.factors();
  Reading reading{table, centring_};
  spare_zeros(reading, centring_.centre, parameters_.components.data(), parameters_.size());
  const bool by_floats = density_.takes_floats(outputs.factor_means || outputs.weighted_factors) &&
                         wants_floats(table, {outputs.log_density, outputs.responsibilities,
                                              outputs.factor_means, outputs.weighted_factors});

  map<Scratch>(
      table, {kLanes, 2.0 * length(occupied_) * (q + 2)}, [&](Range rows, Scratch& scratch) {
        ScoredBlock& block = scratch.block;
        density_.infer(reading, rows, block, by_floats);
        outputs.log_density.write(rows, block.log_density.matrix());

        Lane labels = Lane::Zero(), top = Lane::Constant(-kInfinity);
        for (Index c = 0; (outputs.labels || outputs.factor_means) && c < block.count(); ++c) {
          labels = (block.log_joint.col(c).array() > top).select(occupied_[c], labels);
          top = top.max(block.log_joint.col(c).array());
        }
        outputs.labels.write(rows, labels.matrix());

        scratch.means.resize(kLanes, q);
        scratch.chosen.resize(kLanes, q);
        for (Index c = 0; c < block.count(); ++c) {
          const Index k = occupied_[c];
          outputs.responsibilities.write(rows, block.responsibilities.col(c), k);
          if (!outputs.weighted_factors && !(outputs.factor_means && (labels == k).any())) continue;
          density_.posterior(k).factor_means(block.inferences[c], scratch.means);
          for (Index i = 0; i < rows.size; ++i) {
            if (labels[i] == k) scratch.chosen.row(i) = scratch.means.row(i);
          }
          scratch.means.array().colwise() *= block.responsibilities.col(c).array();
          outputs.weighted_factors.write(rows, scratch.means, k * q);
        }
        outputs.factor_means.write(rows, scratch.chosen);
      });
}

}  // namespace loadstone::mixture
