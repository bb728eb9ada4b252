#include "loadstone/models/factor/scores.hpp"

#include "loadstone/data/passes.hpp"

namespace loadstone::factor {

Scorer::Scorer(Parameters parameters)
    : parameters_(std::move(parameters)),
      centring_(Standardiser::centring(parameters_.mean)),
      posterior_(parameters_, parameters_.mean),
      takes_floats_(posterior_.prepare_floats(parameters_) && posterior_.floats_give_factors()) {}

void Scorer::score(const Table& table, const Outputs& outputs) const {
  struct Scratch {
    RowLanes lanes;
    Inference inference;
    Matrix means;
  };
  require_columns(table.columns, parameters_.features());
  const Index q = parameters_.factors();
  Reading reading{table, centring_};
  spare_zeros(reading, parameters_.mean, &parameters_, 1);
  const bool by_floats =
      takes_floats_ &&
      wants_floats(table, {outputs.log_density, outputs.factor_means, outputs.factor_covariances});
  map<Scratch>(table, {kLanes, 2.0 * (q + 2)}, [&](Range rows, Scratch& scratch) {
    RowLanes& lanes = scratch.lanes;
    // Complete rows should not pay for a search for holes, unless they follow rows that had some.
    const bool suspect = lanes.has_holes && !by_floats;
    by_floats ? lanes.read_pairs(reading, rows) : lanes.read(reading, rows);
    if (suspect) lanes.find_holes();
    posterior_.infer(lanes, scratch.inference);
    if (!std::isfinite(scratch.inference.distance.sum())) {
      if (by_floats) lanes.read(reading, rows);
      lanes.find_holes();
      posterior_.infer(lanes, scratch.inference);
    }
    lanes.require_finite(scratch.inference.distance);
    if (outputs.log_density) {
      outputs.log_density.write(rows, scratch.inference.log_density().matrix());
    }
    if (outputs.factor_covariances) {
      outputs.factor_covariances.write(rows, posterior_.factor_covariances(scratch.inference));
    }
    if (outputs.factor_means) {
      scratch.means.resize(kLanes, q);
      posterior_.factor_means(scratch.inference, scratch.means);
      outputs.factor_means.write(rows, scratch.means);
    }
  });
}

}  // namespace loadstone::factor
