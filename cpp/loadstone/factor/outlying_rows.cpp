#include "loadstone/factor/outlying_rows.hpp"

#include "loadstone/linalg/tall.hpp"

namespace loadstone::factor {
namespace {

using Eigen::ArrayXd;

constexpr int kMostSteps = 50;

// Normal rows pass the first bound about once in 1,000. A factor takes about 2 sqrt(n p).
double distance_limit(double dimensions, double p, double n) {
  return dimensions +
         std::max(3 * std::sqrt(2 * dimensions) + 6, 0.2 * std::sqrt(n * std::min(n, p)));
}

}  // namespace

std::optional<Shrinkage> shrink_outliers(const Ascent& ascent, const Matrix& rows,
                                         const Vector& weights, double n) {
  const Spectrum& spectrum = ascent.spectrum;
  const Index p = rows.rows(), q = ascent.factors;
  const Matrix scores = inner_products(rows, spectrum.vectors().leftCols(q));
  const ArrayXd residuals =
      (rows.cwiseAbs2().transpose() * spectrum.uniquenesses().cwiseInverse() -
       scores.rowwise().squaredNorm())
          .cwiseMax(0.0);
  const ArrayXd by_residual = (distance_limit(p - q, p, n) / residuals).min(1.0);

  const Vector strengths = spectrum.values().head(q);
  const Moments all{n, Vector::Zero(q), strengths, strengths.asDiagonal()};
  ArrayXd kept = ArrayXd::Ones(rows.cols());
  Shrinkage shrinkage{Vector::Zero(rows.cols()), {}};
  for (int step = 0; step < kMostSteps; ++step) {
    const Moments left = without(all, scores.transpose(), shrinkage.lost);
    const auto [values, vectors] = eigensystem(left.covariance * (left.weight / n));
    shrinkage.values = values;
    // No direction is narrower than the noise, so a rare value cannot shrink itself to nothing.
    const Vector distances =
        product(scores.rowwise() - left.mean.transpose(), vectors).cwiseAbs2() * values.cwiseMax(1.0).cwiseInverse();
    const ArrayXd next = (distance_limit(q, p, n) / distances.array()).min(by_residual);
    if ((next > 0.97 * kept).all()) break;
    kept = next;
    shrinkage.lost = weights.array() * (1 - kept);
  }
  if (kept.minCoeff() > 0.5) return std::nullopt;
  const double noise = 1 - (shrinkage.lost.array() * residuals).sum() / (n * (p - q));
  shrinkage.values /= std::max(noise, 0.1);
  return shrinkage;
}

Moments without(Moments moments, const Matrix& rows, const Vector& lost) {
  const Matrix centred = (rows.colwise() - moments.mean).transpose();
  const double left = moments.weight - lost.sum();
  const Vector shift = -centred.transpose() * lost / left;
  moments.covariance =
      (moments.weight * moments.covariance - weighted_inner_products(centred, lost, centred)) / left;
  moments.covariance -= shift * shift.transpose();
  moments.variance = moments.covariance.diagonal();
  moments.mean += shift;
  moments.weight = left;
  return moments;
}

}  // namespace loadstone::factor
