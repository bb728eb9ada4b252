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
  ScoredBlock block;
  TileOf<float> float_tile;
  Matrix expected, given;  // a column for each row
  MatrixOf<float> float_factors;
  Lanes factors, mean, gaps, variance, solved;
};

}  // namespace

class SignalEstimator::Prepared {
 public:
  explicit Prepared(const Parameters& parameters)
      : parameters_(parameters),
        occupied_(parameters.occupied()),
        centring_(Standardiser::centring(parameters.mean())),
        as_given_(Standardiser::centring(Vector::Zero(parameters.features()))),
        density_(parameters_, centring_.centre),
        patterns_(parameters.size()) {
    for (Index k : occupied_) {
      const factor::Parameters& component = parameters.components[k];
      patterns_[k].resize(parameters.features(), parameters.factors() + 1);
      patterns_[k] << product(component.loadings, density_.posterior(k).whitener()), component.mean;
    }
    density_.prepare_floats(parameters);
    if (!density_.takes_floats(true)) return;
    for (const Matrix& patterns : patterns_) {
      const Index height = 2 * padded_height(divide_up(patterns.rows(), 2));
      float_patterns_.emplace_back(MatrixOf<float>::Zero(height, patterns.cols()))
          .topRows(patterns.rows()) = patterns.cast<float>();
    }
  }

  void estimate(const Table& table, const SignalOutputs& outputs) const {
    require_columns(table.columns, parameters_.features());
    const bool by_floats = !float_patterns_.empty() && !outputs.completed && !outputs.deviation &&
                           wants_floats(table, {outputs.signal});
    const double work = 8.0 * length(occupied_) * (parameters_.factors() + 2);
    map<Estimating>(table, {kLanes, work}, [&](Range rows, Estimating& scratch) {
      density_.infer({table, centring_}, rows, scratch.block, by_floats);
      write(table, rows, outputs, scratch);
    });
  }

 private:
  void write(const Table& table, Range rows, const SignalOutputs& outputs,
             Estimating& scratch) const {
    const Index p = table.columns;
    const bool has_holes = scratch.block.rows.has_holes;
    if (scratch.block.rows.has_pairs) {
      auto expected = scratch.float_tile.shaped(float_patterns_[occupied_[0]].rows(), rows.size);
      expected.setZero();
      for_each_weighted_factors(scratch, [&](Index k) {
        scratch.float_factors = scratch.factors.cast<float>();
        add_product(expected, float_patterns_[k], scratch.float_factors.transpose());
      });
      return outputs.signal.write_block(rows, expected.topRows(p));
    }
    if (outputs.signal || has_holes) {
      scratch.expected.setZero(p, kLanes);
      for_each_weighted_factors(scratch, [&](Index k) {
        add_product(scratch.expected.leftCols(rows.size), patterns_[k],
                    scratch.factors.transpose());
      });
      outputs.signal.write_block(rows, scratch.expected);
    }
    if (outputs.deviation && has_holes) outputs.deviation.write(rows, deviations(scratch));
    if (!outputs.completed) return;
    scratch.given.resize(p, rows.size);
    read_block(table, rows, {0, p}, as_given_, scratch.given);
    double* __restrict cells = scratch.given.data();
    const double* __restrict expected = scratch.expected.data();
    for (Index i = 0, size = has_holes ? scratch.given.size() : 0; i < size; ++i) {
      const double cell = cells[i], stand_in = expected[i];
      cells[i] = std::isnan(cell) ? stand_in : cell;
    }
    outputs.completed.write_block(rows, scratch.given);
  }

  template <class Body>
  void for_each_responsible(const ScoredBlock& block, Body&& body) const {
    for (Index c = 0; c < block.count(); ++c) {
      const Lane r = block.responsibilities.col(c);
      if (r.head(block.rows.size).maxCoeff() >= 1e-30) body(occupied_[c], r, block.inferences[c]);
    }
  }

  // Calls body(k) with `factors` set to k's factors and a 1, times its responsibilities.
  template <class Body>
  void for_each_weighted_factors(Estimating& scratch, Body&& body) const {
    const Index q = parameters_.factors();
    scratch.factors.resize(kLanes, q + 1);
    for_each_responsible(scratch.block,
                         [&](Index k, const Lane& r, const factor::Inference& found) {
                           scratch.factors.leftCols(q) = r.matrix().asDiagonal() * found.whitened;
                           scratch.factors.col(q) = r;
                           body(k);
                         });
  }

  const Lanes& deviations(Estimating& scratch) const {
    const Index p = parameters_.features(), q = parameters_.factors();
    scratch.mean.resize(kLanes, p);
    transpose(scratch.mean, scratch.expected);
    scratch.variance.setZero(kLanes, p);
    for_each_responsible(scratch.block, [&](Index k, const Lane& r,
                                            const factor::Inference& found) {
      const factor::Parameters& component = parameters_.components[k];
      const Lane scale =
          (r > 0).select(r * variance_scale(parameters_.degrees_of_freedom[k], found), 0.0);
      scratch.gaps = -scratch.mean;
      add_product(scratch.gaps, found.whitened, patterns_[k].leftCols(q).transpose());
      for (Index j = 0; j < p; ++j) {
        const double noise = component.noise_variance[j];
        if (noise == 0) continue;
        const Lane gap = scratch.gaps.col(j).array() + component.mean[j];
        scratch.variance.col(j).array() +=
            r * gap * gap + scale * cell_variance(found, patterns_[k], j, noise, scratch.solved);
      }
    });
    scratch.variance =
        scratch.block.rows.cells.array().isNaN().select(scratch.variance.array().sqrt(), 0.0);
    return scratch.variance;
  }

  Parameters parameters_;
  Indices occupied_;
  Standardiser centring_, as_given_;
  Density density_;
  std::vector<Matrix> patterns_;  // the loadings of the whitened factors, and then the mean
  std::vector<MatrixOf<float>> float_patterns_;  // the same, padded; empty unless floats are used
};

SignalEstimator::SignalEstimator(const Parameters& parameters)
    : prepared_(std::make_shared<Prepared>(parameters)) {}

void SignalEstimator::estimate(const Table& table, const SignalOutputs& outputs) const {
  prepared_->estimate(table, outputs);
}

}  // namespace loadstone::mixture
