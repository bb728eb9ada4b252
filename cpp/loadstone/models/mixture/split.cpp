#include "loadstone/models/mixture/split.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::mixture {
namespace {

// The columns' coordinates along roughly their main axis.
Vector along_main_axis(const Matrix& points, Random& random) {
  Vector coordinates = Vector::NullaryExpr(points.cols(), [&] { return random.uniform() - 0.5; });
  for (int step = 0; step < kPolicy.axis_steps; ++step) {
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

// Rows as a component sees them, in units of its noise. The middle two are empty without factors.
struct Views {
  Vector main;                 // along the main axis
  Vector of_factors, of_rest;  // along that of the factors, and of what they leave
  Vector distances;
};

Views views_of(const Table& table, const factor::Parameters& component, Random& random) {
  const auto noise = component.noise_variance.array();
  const Standardiser scaling{component.mean, (noise > 0).select(noise.rsqrt(), 0.0)};
  Matrix points(table.columns, table.rows);
  read_block(filled(table, component.mean), Range{0, table.rows}, {0, table.columns}, scaling,
             points);
  Views views{along_main_axis(points, random), {}, {}, Vector::Zero(table.rows)};
  if (const Index q = component.factors(); q > 0) {
    const Matrix loadings = scaling.scale.asDiagonal() * component.loadings;
    const Cholesky precision(Matrix::Identity(q, q) + inner_products(loadings, loadings));
    const Matrix factors = inner_products(precision.solve_right(loadings), points);
    add_product(points, -loadings, factors);
    views.distances = factors.colwise().squaredNorm();
    views.of_factors = along_main_axis(factors, random);
    views.of_rest = along_main_axis(points, random);
  }
  views.distances += points.colwise().squaredNorm();
  return views;
}

// Each cut is a number for each row, whose sign gives its side.
std::vector<Vector> cuts_of(const Views& views) {
  std::vector<Vector> cuts{views.main};
  if (views.of_factors.size() > 0) {
    cuts.push_back(less_median(views.of_factors.cwiseAbs()));
    cuts.push_back(views.of_rest);
  }
  cuts.push_back(less_median(views.distances));
  cuts.push_back(views.distances.array() -
                 (kPolicy.stranger_ratio * views.distances.mean() + kPolicy.stranger_offset));
  return cuts;
}

// By their excess kurtosis, in units of its standard error. Two groups lower it.
bool look_gaussian(const Vector& values) {
  if (values.size() == 0) return true;
  const double n = values.size();
  Eigen::ArrayXd z = values.array() - values.mean();
  z /= std::sqrt(z.square().mean());
  const double kurtosis = (z.square().square().mean() - 3) * std::sqrt(n / 24);
  return kurtosis > kPolicy.least_kurtosis;
}

// Every stride-th row, for as many as a split needs.
Index stride_of(const State& state, RowIndices rows) {
  return 1 + std::max<Index>(rows.size - 1, 0) /
                 std::max<Index>(kPolicy.split_rows, state.mixture.emission->rows_wanted());
}

Indices every(Index stride, Index first, RowIndices rows, const Table& table) {
  Indices chosen;
  for (Index i = first; i < rows.size; i += stride) {
    if (table.weight(rows[i]) > 0) chosen.push_back(rows[i]);
  }
  return chosen;
}

}  // namespace

bool looks_whole(const State& state, Index k, RowIndices rows) {
  const Table& whole = state.em.table();
  const Table table = select_rows(whole, every(stride_of(state, rows), 0, rows, whole));
  const factor::Parameters component = state.mixture.emission->normal_approximation(k);
  const double n = table.rows, p = (component.noise_variance.array() > 0).count();
  if (n < kPolicy.judged_rows || !state.mixture.emission->is_normal(k)) return false;
  if (!row_weights(table).isConstant(table.weight(0), 0)) return false;
  Random random(k);
  const Views views = views_of(table, component, random);
  const Eigen::ArrayXd gaps = views.distances.array() - views.distances.mean();
  return look_gaussian(views.main) && look_gaussian(views.of_factors) &&
         look_gaussian(views.of_rest) &&
         gaps.square().mean() < 2 * p * (1 + kPolicy.distance_spread * std::sqrt((2 + 12 / p) / n));
}

Split split_component(const State& state, Index k, RowIndices rows, Random random) {
  const Table& whole = state.em.table();
  const Index stride = stride_of(state, rows);
  Indices chosen = every(stride, 0, rows, whole);
  double weight = 0;
  for (Index i = 0; i < rows.size; ++i) weight += whole.weight(rows[i]);
  if (length(chosen) < 2) return {};
  const Table table = select_rows(whole, std::move(chosen));
  const Problem problem = state.em.problem->for_some_components();

  State parent{{table, &problem, Pass::exact, {}}, state.mixture.copies_of(k, 1), {}};
  parent.evaluate(Pass::exact);
  parent.step(Pass::exact);

  const factor::Parameters shape = parent.mixture.emission->normal_approximation(0);
  std::optional<State> best;
  for (const Vector& cut : cuts_of(views_of(table, shape, random))) {
    if (cut.minCoeff() > 0 || cut.maxCoeff() <= 0) continue;
    State trial{{table, &problem, Pass::labelled, Supports(table.rows)},
                parent.mixture.copies_of(0, 2),
                {}};
    for (Index i = 0; i < table.rows; ++i) trial.em.supports[i].components[0] = cut[i] > 0;
    trial.evaluate(Pass::labelled);
    trial.em.supports.clear();
    for (int step = 0; step < kPolicy.trial_steps; ++step) trial.step(Pass::exact);
    if (!best || trial.merit() > best->merit() + 1e-6) best = std::move(trial);
  }
  if (!best) return {};
  best->climb(Pass::exact, {kPolicy.winner_tolerance, kPolicy.winner_steps});
  if (best->mixture.weights.minCoeff() * best->statistics.weight <
      kPolicy.collapsed_rows * problem.row_weight)
    return {};
  if (stride > 1) {
    // Rows that the fits have not seen tell a real gain from one of fitting noise.
    const Table others = select_rows(whole, every(stride, 1, rows, whole));
    for (State* fit : {&parent, &*best}) {
      if (counted_rows(others) == 0) break;
      fit->em.source = others;
      fit->evaluate(Pass::exact);
    }
  }
  return {weight * (best->merit() - parent.merit()), std::move(best->mixture)};
}

}  // namespace loadstone::mixture
