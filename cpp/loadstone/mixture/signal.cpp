#include "loadstone/mixture/signal.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/linalg/products.hpp"
#include "loadstone/mixture/density.hpp"

namespace loadstone::mixture {
namespace {

// Var[x_j | observed cells] under one component, for the lanes in which x_j is missing.
Lane cell_variance(const factor::Inference& inference, const Matrix& whitened_loadings, Index j,
                   double noise_variance, Lanes& scratch) {
  scratch = whitened_loadings.row(j).replicate(kLanes, 1);
  solve_lower(inference.precision_factor, scratch);
  Lane variance = Lane::Constant(noise_variance);
  for (Index k = 0; k < scratch.cols(); ++k) variance += scratch.col(k).array().square();
  return variance;
}

// E[1 / u | x]. It is infinite if the tails are too heavy for a variance.
Lane variance_scale(double degrees, const factor::Inference& inference) {
  if (std::isinf(degrees)) return Lane::Ones();
  return (degrees + inference.distance) / (degrees + inference.features - 2).max(0.0);
}

}  // namespace

void estimate_signal(const Parameters& parameters, const Table& table, const Output& signal,
                     const Output& deviation) {
  struct Scratch {
    Block block;
    Lanes own, mean, variance, solved;
  };
  require_columns(table.columns, parameters.features());
  const Index p = parameters.features(), q = parameters.factors();
  const Indices occupied = parameters.occupied();
  const Standardiser centring = Standardiser::centring(parameters.mean());
  const Density density(parameters, centring.centre);
  std::vector<Matrix> loadings(parameters.size());
  for (Index k : occupied) {
    loadings[k] = product(parameters.components[k].loadings, density.posterior(k).whitener());
  }

  map<Scratch>(
      table, {kLanes, 8.0 * length(occupied) * (q + 2)}, [&](Range rows, Scratch& scratch) {
        Block& block = scratch.block;
        density.infer({table, centring}, rows, occupied, block);
        const bool spreads = deviation && block.rows.has_holes;
        scratch.own.resize(kLanes, p);
        scratch.mean.setZero(kLanes, p);
        if (deviation) scratch.variance.setZero(kLanes, p);
        Lane total = Lane::Zero();
        for (Index c = 0; c < block.count(); ++c) {
          const Lane r = block.responsibilities.col(c);
          if (r.head(rows.size).maxCoeff() < 1e-30) continue;
          const factor::Parameters& component = parameters.components[occupied[c]];
          const factor::Inference& inference = block.inferences[c];
          const Matrix& own_loadings = loadings[occupied[c]];
          scratch.own.setZero();
          add_product(scratch.own, inference.whitened, own_loadings.transpose());

          // A running mean and sum of squares, which do not cancel when components lie far apart.
          total += r;
          const Lane share = r / total.max(1e-300), between = r * (1 - share);
          const Lane scale = (r > 0).select(
              r * variance_scale(parameters.degrees_of_freedom[occupied[c]], inference), 0.0);
          for (Index j = 0; j < p; ++j) {
            const Lane gap =
                scratch.own.col(j).array() + component.mean[j] - scratch.mean.col(j).array();
            scratch.mean.col(j).array() += share * gap;
            if (!spreads || component.noise_variance[j] == 0) continue;
            scratch.variance.col(j).array() +=
                between * gap * gap + scale * cell_variance(inference, own_loadings, j,
                                                            component.noise_variance[j],
                                                            scratch.solved);
          }
        }
        signal.write(rows, scratch.mean);
        if (!spreads) return;
        scratch.variance =
            block.rows.cells.array().isNaN().select(scratch.variance.array().sqrt(), 0.0);
        deviation.write(rows, scratch.variance);
      });
}

}  // namespace loadstone::mixture
