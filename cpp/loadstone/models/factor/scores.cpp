#include "loadstone/models/factor/scores.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/emission/factor/posterior.hpp"

namespace loadstone::factor {

void score(const Parameters& parameters, const Table& table, const Outputs& outputs) {
  struct Scratch {
    RowLanes lanes;
    Inference inference;
    Matrix means;
  };
  require_columns(table.columns, parameters.features());
  const Index q = parameters.factors();
  const Posterior posterior(parameters, parameters.mean);
  const Standardiser centring = Standardiser::centring(parameters.mean);
  Reading reading{table, centring};
  spare_zeros(reading, parameters.mean, &parameters, 1);
  map<Scratch>(table, {kLanes, 2.0 * (q + 2)}, [&](Range rows, Scratch& scratch) {
    // Complete rows should not pay for a search for holes, unless they follow rows that had some.
    const bool suspect = scratch.lanes.has_holes;
    scratch.lanes.read(reading, rows);
    if (suspect) scratch.lanes.find_holes();
    posterior.infer(scratch.lanes, scratch.inference);
    if (std::isnan(scratch.inference.distance.sum())) {
      scratch.lanes.find_holes();
      posterior.infer(scratch.lanes, scratch.inference);
    }
    scratch.lanes.require_finite(scratch.inference.distance);
    if (outputs.log_density) {
      outputs.log_density.write(rows, scratch.inference.log_density().matrix());
    }
    if (outputs.factor_covariances) {
      outputs.factor_covariances.write(rows, posterior.factor_covariances(scratch.inference));
    }
    if (outputs.factor_means) {
      scratch.means.resize(kLanes, q);
      posterior.factor_means(scratch.inference, scratch.means);
      outputs.factor_means.write(rows, scratch.means);
    }
  });
}

}  // namespace loadstone::factor
