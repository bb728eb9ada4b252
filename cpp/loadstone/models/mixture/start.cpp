#include "loadstone/models/mixture/start.hpp"

#include "loadstone/data/sampling.hpp"
#include "loadstone/solver/seeding.hpp"

namespace loadstone::mixture {

Parameters kmeans_guide(const Table& table, const emission::GaussianSettings& settings, Index count,
                        Random& random) {
  const Index p = table.columns;
  const Index wanted = std::max(kPolicy.kmeans_rows_per_centre * count, kPolicy.kmeans_rows);
  const Table few = sample_by_weight(table, wanted, random);
  const Eigen::ArrayXd deviations = settings.variance.cwiseSqrt();
  const Standardiser scaling{settings.centring.centre,
                             (deviations > 0).select(deviations.inverse(), 0.0)};
  Matrix points(p, few.rows);
  read_block(filled(few, scaling.centre), Range{0, few.rows}, {0, p}, scaling, points);
  Vector weights(few.rows);
  for (Index i = 0; i < few.rows; ++i) weights[i] = few.weight(i);
  const Matrix centres = rough_kmeans(
      points, weights, count, count <= kPolicy.retried_centres ? kPolicy.kmeans_attempts : 1,
      kPolicy.lloyd_steps, random);

  Parameters guide{Vector::Constant(count, 1.0 / count), {}, Vector::Constant(count, kInfinity)};
  for (Index k = 0; k < count; ++k) {
    const Vector mean = scaling.centre.array() + centres.col(k).array() * deviations;
    guide.components.push_back({mean, Matrix(p, 0), settings.variance});
  }
  return guide;
}

State start_from(Mixture mixture, Mixture guide, const Table& table, const Problem& problem) {
  State state{{table, &problem, Pass::searching, Supports(table.rows)}, std::move(guide), {}};
  state.evaluate(Pass::searching);
  state.mixture = std::move(mixture);
  state.evaluate(Pass::labelled);
  return state;
}

}  // namespace loadstone::mixture
