#include "loadstone/mixture/split.hpp"

#include "loadstone/linalg/decompositions.hpp"
#include "loadstone/linalg/products.hpp"

namespace loadstone::mixture {
namespace {

constexpr int kTrialSteps = 2;
constexpr StoppingRule kWinnersSteps{1e-2, 6};

// The columns' coordinates along roughly their main axis.
Vector along_main_axis(const Matrix& points, Random& random) {
  Vector coordinates = inner_products(points, points.col(random.below(points.cols())));
  for (int step = 0; step < 2; ++step) {
    coordinates = inner_products(points, product(points, coordinates).normalized());
  }
  return coordinates;
}

Vector less_median(const Vector& values) {
  Vector sorted = values;
  const auto middle = sorted.begin() + (values.size() - 1) / 2;
  std::nth_element(sorted.begin(), middle, sorted.end());
  // Equal values that rounding has parted stay on one side.
  return values.array() - *middle * (1 + 1e-6);
}

// Each cut is a number for each row, whose sign gives its side.
std::vector<Vector> cuts_of(const Table& table, const factor::Parameters& component,
                            Random& random) {
  const auto noise = component.noise_variance.array();
  const Standardiser scaling{component.mean, (noise > 0).select(noise.rsqrt(), 0.0)};
  Matrix points(table.columns, table.rows);
  read_block(filled(table, component.mean), Range{0, table.rows}, {0, table.columns}, scaling,
             points);
  std::vector<Vector> cuts{along_main_axis(points, random)};

  const Index q = component.factors();
  Vector distances = Vector::Zero(table.rows);
  if (q > 0) {
    const Matrix loadings = scaling.scale.asDiagonal() * component.loadings;
    const Cholesky precision(Matrix::Identity(q, q) + inner_products(loadings, loadings));
    const Matrix factors = inner_products(precision.solve_right(loadings), points);
    add_product(points, -loadings, factors);
    distances = factors.colwise().squaredNorm();
    cuts.push_back(less_median(along_main_axis(factors, random).cwiseAbs()));
    cuts.push_back(along_main_axis(points, random));
  }
  distances += points.colwise().squaredNorm();
  cuts.push_back(less_median(distances));
  cuts.push_back(distances.array() - (2 * distances.mean() + 20));
  return cuts;
}

}  // namespace

Split split_component(const State& state, Index k, Rows rows, Random random) {
  const Table& whole = state.em.table();
  const Index q = state.parameters.factors();
  const Index stride =
      divide_up(rows.size, std::max<Index>(600, (state.em.problem->is_full ? 8 : 40) * q));
  Indices chosen;
  double weight = 0;
  for (Index i = 0; i < rows.size; ++i) {
    weight += whole.weight(rows[i]);
    if (i % stride == 0 && whole.weight(rows[i]) > 0) chosen.push_back(rows[i]);
  }
  if (length(chosen) < 2) return {};
  const Table table = select_rows(whole, std::move(chosen));
  Problem problem = *state.em.problem;
  if (problem.noise == Noise::shared) problem.noise = Noise::held;

  State parent{{table, &problem, Pass::exact, {}}, state.parameters.copies_of(k, 1), {}};
  parent.evaluate(Pass::exact);
  parent.step(Pass::exact);

  std::optional<State> best;
  for (const Vector& cut : cuts_of(table, parent.parameters.components[0], random)) {
    if (cut.minCoeff() > 0 || cut.maxCoeff() <= 0) continue;
    State trial{{table, &problem, Pass::labelled, Supports(table.rows)},
                parent.parameters.copies_of(0, 2),
                {}};
    for (Index i = 0; i < table.rows; ++i) trial.em.supports[i].components[0] = cut[i] > 0;
    trial.evaluate(Pass::labelled);
    trial.em.supports.clear();
    for (int step = 0; step < kTrialSteps; ++step) trial.step(Pass::exact);
    if (!best || trial.merit() > best->merit() + 1e-6) best = std::move(trial);
  }
  if (!best) return {};
  best->climb(Pass::exact, kWinnersSteps);
  if (best->parameters.weights.minCoeff() * best->statistics.weight < 0.5 * problem.row_weight)
    return {};
  if (stride > 1) {
    // Rows that the fits have not seen tell a real gain from one of fitting noise.
    Indices unseen;
    for (Index i = 1; i < rows.size; i += stride) unseen.push_back(rows[i]);
    const Table others = select_rows(whole, std::move(unseen));
    for (State* fit : {&parent, &*best}) {
      if (counted_rows(others) == 0) break;
      fit->em.source = others;
      fit->evaluate(Pass::exact);
    }
  }
  return {weight * (best->merit() - parent.merit()), std::move(best->parameters)};
}

}  // namespace loadstone::mixture
