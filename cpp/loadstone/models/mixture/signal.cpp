#include "loadstone/models/mixture/signal.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/mixture/density.hpp"

namespace loadstone::mixture {
namespace {

// Var[x_j | observed cells] under one component, for the lanes in which x_j is missing.
Lane cell_variance(const factor::Inference& inference, const Matrix& patterns, Index j,
                   double noise_variance, Lanes& scratch) {
  scratch = patterns.row(j).head(inference.whitened.cols()).replicate(kLanes, 1);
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

struct Estimating {
  Block block;
  Matrix expected, given;  // a column for each row
  Lanes factors, mean, own, variance, solved;
};

class SignalEstimator {
 public:
  SignalEstimator(const Parameters& parameters, const Table& table)
      : parameters_(parameters),
        table_(table),
        occupied_(parameters.occupied()),
        centring_(Standardiser::centring(parameters.mean())),
        as_given_(Standardiser::centring(Vector::Zero(table.columns))),
        density_(parameters, centring_.centre),
        patterns_(parameters.size()) {
    for (Index k : occupied_) {
      const factor::Parameters& component = parameters.components[k];
      patterns_[k].resize(table.columns, parameters.factors() + 1);
      patterns_[k] << product(component.loadings, density_.posterior(k).whitener()), component.mean;
    }
  }

  void estimate(Range rows, const SignalOutputs& outputs, Estimating& own) const {
    const Index p = table_.columns, q = parameters_.factors();
    density_.infer({table_, centring_}, rows, occupied_, own.block);
    const bool has_holes = own.block.rows.has_holes;
    if (outputs.signal || has_holes) {
      own.expected.setZero(p, kLanes);
      own.factors.resize(kLanes, q + 1);
      for_each_responsible(own.block, [&](Index k, const Lane& r, const factor::Inference& found) {
        own.factors.leftCols(q) = r.matrix().asDiagonal() * found.whitened;
        own.factors.col(q) = r;
        add_product(own.expected.leftCols(rows.size), patterns_[k], own.factors.transpose());
      });
      outputs.signal.write_block(rows, own.expected);
    }
    if (outputs.deviation && has_holes) outputs.deviation.write(rows, deviations(own));
    if (!outputs.completed) return;
    own.given.resize(p, rows.size);
    read_block(table_, rows, {0, p}, as_given_, own.given);
    double* __restrict cells = own.given.data();
    const double* __restrict expected = own.expected.data();
    for (Index i = 0, size = has_holes ? own.given.size() : 0; i < size; ++i) {
      const double cell = cells[i], stand_in = expected[i];
      cells[i] = std::isnan(cell) ? stand_in : cell;
    }
    outputs.completed.write_block(rows, own.given);
  }

 private:
  template <class Body>
  void for_each_responsible(const Block& block, Body&& body) const {
    for (Index c = 0; c < block.count(); ++c) {
      const Lane r = block.responsibilities.col(c);
      if (r.head(block.rows.size).maxCoeff() >= 1e-30) body(occupied_[c], r, block.inferences[c]);
    }
  }

  const Lanes& deviations(Estimating& own) const {
    const Index p = table_.columns, q = parameters_.factors();
    own.mean.resize(kLanes, p);
    transpose(own.mean, own.expected);
    own.variance.setZero(kLanes, p);
    for_each_responsible(own.block, [&](Index k, const Lane& r, const factor::Inference& found) {
      const factor::Parameters& component = parameters_.components[k];
      const Lane scale =
          (r > 0).select(r * variance_scale(parameters_.degrees_of_freedom[k], found), 0.0);
      own.own = -own.mean;
      add_product(own.own, found.whitened, patterns_[k].leftCols(q).transpose());
      for (Index j = 0; j < p; ++j) {
        const double noise = component.noise_variance[j];
        if (noise == 0) continue;
        const Lane gap = own.own.col(j).array() + component.mean[j];
        own.variance.col(j).array() +=
            r * gap * gap + scale * cell_variance(found, patterns_[k], j, noise, own.solved);
      }
    });
    own.variance = own.block.rows.cells.array().isNaN().select(own.variance.array().sqrt(), 0.0);
    return own.variance;
  }

  const Parameters& parameters_;
  const Table& table_;
  Indices occupied_;
  Standardiser centring_, as_given_;
  Density density_;
  std::vector<Matrix> patterns_;  // the loadings of the whitened factors, and then the mean
};

}  // namespace

void estimate_signal(const Parameters& parameters, const Table& table,
                     const SignalOutputs& outputs) {
  require_columns(table.columns, parameters.features());
  const SignalEstimator estimator(parameters, table);
  const double work = 8.0 * length(parameters.occupied()) * (parameters.factors() + 2);
  map<Estimating>(table, {kLanes, work},
                  [&](Range rows, Estimating& own) { estimator.estimate(rows, outputs, own); });
}

}  // namespace loadstone::mixture
