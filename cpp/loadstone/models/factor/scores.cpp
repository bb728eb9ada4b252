#include "loadstone/models/factor/scores.hpp"

#include "loadstone/data/passes.hpp"

namespace loadstone::factor {

Scorer::Scorer(Parameters parameters)
    : parameters_(std::move(parameters)),
      centring_(Standardiser::centring(parameters_.mean)),
      posterior_(parameters_, parameters_.mean) {}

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
  map<Scratch>(table, {kLanes, 2.0 * (q + 2)}, [&](Range rows, Scratch& scratch) {
    // Complete rows should not pay for a search for holes, unless they follow rows that had some.
    const bool suspect = scratch.lanes.has_holes;
    scratch.lanes.read(reading, rows);
    if (suspect) scratch.lanes.find_holes();
    posterior_.infer(scratch.lanes, scratch.inference);
    if (std::isnan(scratch.inference.distance.sum())) {
      scratch.lanes.find_holes();
      posterior_.infer(scratch.lanes, scratch.inference);
    }
    scratch.lanes.require_finite(scratch.inference.distance);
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
