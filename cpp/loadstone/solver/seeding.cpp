#include "loadstone/solver/seeding.hpp"

#include "loadstone/kernels/tall.hpp"

namespace loadstone {
namespace {

Index draw(const Vector& masses, Random& random) {
  double left = random.uniform() * masses.sum();
  Index i = 0;
  while (i + 1 < masses.size() && (left -= masses[i]) > 0) ++i;
  return i;
}

// Calls body(range, squared) with the distances (centres x points) of each range of points.
template <class Body>
void for_distances(const Matrix& points, const Vector& lengths, const Matrix& centres,
                   Body&& body) {
  const Vector centre_lengths = centres.colwise().squaredNorm();
  for_each_strip(points.cols(), 2.0 * centres.size() + 20.0 * points.rows(), [&](Range range) {
    Matrix squared = -2 * inner_products(centres, points.middleCols(range.first, range.size));
    squared.colwise() += centre_lengths;
    squared.rowwise() += lengths.segment(range.first, range.size).transpose();
    body(range, squared);
  });
}

Matrix seed(const Matrix& points, const Vector& lengths, const Vector& weights, Index count,
            Random& random) {
  const Index tries = 2 + static_cast<Index>(std::log(count));
  Matrix centres(points.rows(), count), tried(points.rows(), tries), reached(points.cols(), tries);
  Vector nearest = Vector::Constant(points.cols(), kInfinity);
  for (Index k = 0; k < count; ++k) {
    const Vector masses = k == 0 ? weights : weights.cwiseProduct(nearest);
    for (Index t = 0; t < tries; ++t) tried.col(t) = points.col(draw(masses, random));
    for_distances(points, lengths, tried, [&](Range range, const Matrix& squared) {
      reached.middleRows(range.first, range.size) = squared.transpose().cwiseMax(0.0).cwiseMin(
          nearest.segment(range.first, range.size).replicate(1, tries));
    });
    // Two points that each bring only the other nearer tie exactly. Rounding must not decide.
    const Vector costs = reached.transpose() * weights;
    Index best = 0;
    while (costs[best] > costs.minCoeff() * (1 + 1e-5)) ++best;
    centres.col(k) = tried.col(best);
    nearest = reached.col(best);
    check_interrupt();
  }
  return centres;
}

// Returns the cost before the last step.
double settle(const Matrix& points, const Vector& lengths, const Vector& weights, Index steps,
              Matrix& centres) {
  Indices labels(points.cols());
  Vector nearest(points.cols());
  for (Index step = 0; step < steps; ++step) {
    for_distances(points, lengths, centres, [&](Range range, const Matrix& squared) {
      for (Index i = 0; i < range.size; ++i)
        nearest[range.first + i] = squared.col(i).minCoeff(&labels[range.first + i]);
    });
    Matrix sums = Matrix::Zero(points.rows(), centres.cols());
    Vector totals = Vector::Zero(centres.cols());
    for (Index i = 0; i < points.cols(); ++i) {
      sums.col(labels[i]) += weights[i] * points.col(i);
      totals[labels[i]] += weights[i];
    }
    for (Index k = 0; k < centres.cols(); ++k) {
      if (totals[k] > 0) centres.col(k) = sums.col(k) / totals[k];
    }
  }
  return nearest.dot(weights);
}

}  // namespace

Matrix kmeans_plus_plus(const Matrix& points, const Vector& weights, Index count, Random& random) {
  return seed(points, points.colwise().squaredNorm(), weights, count, random);
}

Matrix rough_kmeans(const Matrix& points, const Vector& weights, Index count, Index attempts,
                    Index steps, Random& random) {
  const Vector lengths = points.colwise().squaredNorm();
  Matrix best;
  double lowest = kInfinity;
  for (Index attempt = 0; attempt < attempts; ++attempt) {
    Matrix centres = seed(points, lengths, weights, count, random);
    const double cost = settle(points, lengths, weights, steps, centres);
    if (attempt > 0 && !(cost < lowest * (1 - 1e-5))) continue;
    lowest = cost;
    best = std::move(centres);
  }
  return best;
}

}  // namespace loadstone
