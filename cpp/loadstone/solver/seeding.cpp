#include "loadstone/solver/seeding.hpp"

#include <numeric>

#include "loadstone/kernels/tall.hpp"

namespace loadstone {
namespace {

// Given the running sum of the masses.
Index draw(const Vector& sums, Random& random) {
  const double place = random.uniform() * sums[sums.size() - 1];
  return std::lower_bound(sums.begin(), sums.end() - 1, place) - sums.begin();
}

// Calls body(range, squared) with the distances (centres x points) of each range of points.
template <class Body>
void for_distances(const Matrix& points, const Vector& lengths, const Matrix& centres,
                   Body&& body) {
  const Vector centre_lengths = centres.colwise().squaredNorm();
  const Matrix doubled = -2 * centres, turned = doubled.transpose();
  for_each_strip(points.cols(), 2.0 * centres.size() + 20.0 * points.rows(), [&](Range range) {
    const auto some = points.middleCols(range.first, range.size);
    Matrix squared(centres.cols(), range.size);
    for (Index i = 0; i < range.size; ++i) {
      squared.col(i) = centre_lengths.array() + lengths[range.first + i];
    }
    // Vectors lie along the centres, if there are enough.
    centres.cols() < 16 ? add_inner_products(squared, doubled, some)
                        : add_product(squared, turned, some);
    body(range, squared);
  });
}

Matrix seed(const Matrix& points, const Vector& lengths, const Vector& weights, Index count,
            Random& random) {
  // With very many centres each matters less, and several are drawn for one pass over the points.
  constexpr Index kManyCentres = 100;
  const double usual = 2 + std::log(count), affordable = 5e9 / (1.0 * points.size() * count);
  const Index tries =
      static_cast<Index>(count > kManyCentres ? std::clamp(affordable, 3.0, usual) : usual);
  Matrix centres(points.rows(), count), tried, reached;
  Vector nearest = Vector::Constant(points.cols(), kInfinity), masses(points.cols());
  for (Index k = 0; k < count;) {
    const Index batch = count > kManyCentres ? std::min({1 + k / 16, count - k, Index{32}}) : 1;
    masses = k == 0 ? weights : weights.cwiseProduct(nearest);
    std::partial_sum(masses.begin(), masses.end(), masses.begin());
    tried.resize(points.rows(), batch * tries);
    for (auto column : tried.colwise()) column = points.col(draw(masses, random));
    reached.resize(points.cols(), tried.cols());
    for_distances(points, lengths, tried, [&](Range range, const Matrix& squared) {
      transpose(reached.middleRows(range.first, range.size), squared);
    });
    for (Index first = 0; first < tried.cols(); first += tries, ++k) {
      const auto after = [&](Index t) {
        return reached.col(first + t).cwiseMax(0.0).cwiseMin(nearest);
      };
      const Vector costs =
          Vector::NullaryExpr(tries, [&](Index t) { return after(t).dot(weights); });
      // Two points that each bring only the other nearer tie exactly. Rounding must not decide.
      Index best = 0;
      while (costs[best] > costs.minCoeff() * (1 + 1e-5)) ++best;
      centres.col(k) = tried.col(first + best);
      nearest = after(best);
    }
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
