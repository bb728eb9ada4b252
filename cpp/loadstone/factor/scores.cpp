#include "loadstone/factor/scores.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/factor/posterior.hpp"

namespace loadstone::factor {

void score(const Parameters& parameters, const Table& table, const Outputs& outputs) {
  struct Scratch {
    RowLanes lanes;
    Inference inference;
    Matrix means;
  };
  const Index q = parameters.factors();
  const Posterior posterior(parameters, parameters.mean);
  const Standardiser centring = Standardiser::centring(parameters.mean);
  map<Scratch>(table, {kLanes, 2.0 * (q + 2)}, [&](Range rows, Scratch& scratch) {
    scratch.lanes.read(table, rows, centring);
    posterior.infer(scratch.lanes, scratch.inference);
    scratch.lanes.require_finite(scratch.inference.distance);
    if (outputs.log_density) {
      outputs.log_density.write(rows, scratch.inference.log_density().matrix());
    }
    if (outputs.factor_means) {
      scratch.means.resize(kLanes, q);
      posterior.factor_means(scratch.inference, scratch.means);
      outputs.factor_means.write(rows, scratch.means);
    }
  });
}

}  // namespace loadstone::factor
