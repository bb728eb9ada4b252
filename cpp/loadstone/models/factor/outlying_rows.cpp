#include "loadstone/models/factor/outlying_rows.hpp"

#include <numeric>

#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {
namespace {

using Eigen::ArrayXd;

constexpr int kMostSteps = 50;
constexpr Index kHandful = 10;
constexpr double kPlainOutlier = 0.5;  // a row that keeps less of its weight

// Normal rows pass the first bound about once in 1,000. A factor takes about 2 sqrt(n p).
double distance_limit(double dimensions, double p, double n) {
  return dimensions +
         std::max(3 * std::sqrt(2 * dimensions) + 6, 0.2 * std::sqrt(n * std::min(n, p)));
}

// The far rows, as the ascent's factors see them.
struct FarRows {
  FarRows(const Ascent& ascent, const Matrix& rows, const Vector& row_weights, double n)
      : p(rows.rows()),
        q(ascent.factors),
        mostly_tied(tied_share(rows) > 0.5),
        weights(row_weights),
        scores(inner_products(ascent.spectrum.vectors().leftCols(q), rows)),
        lengths((rows.cwiseAbs2().transpose() * ascent.spectrum.uniquenesses().cwiseInverse())),
        all{n, Vector::Zero(q), ascent.spectrum.values().head(q),
            ascent.spectrum.values().head(q).asDiagonal()} {}

  Vector lost(const ArrayXd& kept) const { return weights.array() * (1 - kept); }

  // The share of its weight that each row keeps, which is no more than `most`.
  ArrayXd shrink(ArrayXd most) const {
    const Vector residuals = (lengths - scores.colwise().squaredNorm().transpose()).cwiseMax(1e-9);
    most = most.min(distance_limit(p - q, p, all.weight) / residuals.array());
    ArrayXd kept = most;
    for (int step = 0; step < kMostSteps; ++step) {
      const Moments left = without(all, scores, lost(kept));
      const auto [values, vectors] = eigensystem(left.covariance);
      // No direction is narrower than the noise, so a rare value cannot shrink itself to nothing.
      const Vector distances = inner_products(scores.colwise() - left.mean, vectors).cwiseAbs2() *
                               values.cwiseMax(1.0).cwiseInverse();
      const ArrayXd next = most.min(distance_limit(q, p, all.weight) / distances.array());
      if ((next > 0.97 * kept).all()) break;
      kept = next;
    }
    return kept;
  }

  // Squared Mahalanobis distances.
  ArrayXd distances() const {
    const Vector explained =
        scores.cwiseAbs2().transpose() * (1 - all.variance.array().inverse()).matrix();
    return (lengths - explained).cwiseMax(1e-9);
  }

  bool has_outliers(const ArrayXd& kept) const {
    const Index count = (kept < kPlainOutlier).count();
    return count > 0 && (!mostly_tied || count <= kHandful);
  }

  // Or the least of these rows', if they are fewer than half of all.
  double median_length() const {
    Indices order(lengths.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](Index a, Index b) { return lengths[a] > lengths[b]; });
    double passed = 0;
    for (Index row : order) {
      if ((passed += weights[row]) >= all.weight / 2) return lengths[row];
    }
    return lengths[order.back()];
  }

  // Whether a long row makes most of some factor by itself.
  bool has_lone_row() const {
    const Vector leverages = scores.cwiseAbs2().transpose() * all.variance.cwiseInverse();
    return (leverages.array() > 0.7 * all.weight && lengths.array() > 2 * median_length()).any();
  }

  Index p, q;
  bool mostly_tied;
  const Vector& weights;
  Matrix scores;   // a column for each row
  Vector lengths;  // squared, in units of the noise
  Moments all;     // of the scores of all the rows
};

}  // namespace

std::optional<Vector> weights_to_lose(const Ascent& ascent, const Matrix& rows,
                                      const Vector& weights, double n) {
  const FarRows seen(ascent, rows, weights, n);
  const ArrayXd kept = seen.shrink(ArrayXd::Ones(rows.cols()));
  if (!seen.has_outliers(kept)) return std::nullopt;
  if (seen.mostly_tied) return seen.lost((kept < kPlainOutlier).select(kept, 1.0));
  // The tails are heavy, so rows that are less far out add to the noise too.
  const double usual = seen.p + std::sqrt(2.0 * seen.p);
  return seen.lost(kept.min(usual / seen.distances()));
}

std::optional<Vector> values_without_outliers(const Ascent& ascent, const Matrix& rows,
                                              const Vector& weights, double n) {
  const FarRows seen(ascent, rows, weights, n);
  ArrayXd kept = seen.shrink(ArrayXd::Ones(rows.cols()));
  if (!seen.has_outliers(kept) && (seen.mostly_tied || !seen.has_lone_row())) return std::nullopt;
  if (!seen.mostly_tied)
    kept = seen.shrink((seen.median_length() / seen.lengths.array()).min(10.0));
  const Vector lost = seen.lost(kept);
  const Moments left = without(seen.all, seen.scores, lost);
  Vector values = eigensystem(left.covariance).values;
  double noise =
      (n * ascent.spectrum.uniquenesses().cwiseInverse().sum() - lost.dot(seen.lengths)) /
          left.weight -
      left.mean.squaredNorm() - values.sum();
  for (Index k = seen.q - 1; k >= 0; --k) {
    // With few rows, even a direction of noise is a good part of the noise.
    const double value = values[k];
    values[k] *= (seen.p - k) / (noise + std::min(value, noise / std::max(n - 2 - k, 1.0) + 1));
    noise += value;
  }
  return values;
}

Moments without(Moments moments, const Matrix& rows, const Vector& lost) {
  const Matrix centred = (rows.colwise() - moments.mean).transpose();
  const double left = moments.weight - lost.sum();
  const Vector shift = -centred.transpose() * lost / left;
  moments.covariance =
      (moments.weight * moments.covariance - weighted_inner_products(centred, lost, centred)) /
      left;
  moments.covariance -= shift * shift.transpose();
  moments.variance = moments.covariance.diagonal();
  moments.mean += shift;
  moments.weight = left;
  return moments;
}

}  // namespace loadstone::factor
