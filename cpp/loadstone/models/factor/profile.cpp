#include "loadstone/models/factor/profile.hpp"

#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {

double profile_log_likelihood(const Vector& uniquenesses, const Vector& values, Index factors) {
  double deviance = (uniquenesses.array().log() + uniquenesses.array().inverse()).sum();
  for (Index k = 0; k < std::min(factors, values.size()); ++k) deviance -= factor_gain(values[k]);
  return -0.5 * (uniquenesses.size() * kLogTwoPi + deviance);
}

Standardised profile_model(const Spectrum& spectrum, Index factors) {
  const Vector& psi = spectrum.uniquenesses();
  const Vector lengths = (spectrum.values().head(factors).array() - 1).max(0.0).sqrt();
  return {psi.asDiagonal() * spectrum.vectors().leftCols(factors) * lengths.asDiagonal(), psi};
}

ProfileDerivatives::ProfileDerivatives(const Spectrum& spectrum, Index factors)
    : spectrum_(spectrum) {
  using Array = Eigen::ArrayXd;
  const Vector& values = spectrum.values();
  const auto psi = spectrum.uniquenesses().array();
  const Index p = psi.size(), width = values.size();
  while (active_ < factors && values[active_] > 1) ++active_;

  Array leverage = Array::Zero(p), spare = Array::Zero(p), excess = psi - 1;  // h, t and psi g
  for_each_strip(p, kReadWork * width, [&](Range rows) {
    const auto [first, size] = rows;
    const auto vectors = spectrum.vectors().middleRows(first, size).array();
    const auto images = spectrum.images().middleRows(first, size).array();
    for (Index k = 0; k < width; ++k) {
      const auto squares = vectors.col(k).square() * psi.segment(first, size);
      if (k >= active_) {
        spare.segment(first, size) += (1 - values[k]) * squares;
        continue;
      }
      leverage.segment(first, size) += squares;
      // Loadings from the images R b are a step of EM ahead of those from the vectors.
      excess.segment(first, size) +=
          (values[k] - 1) / (values[k] * values[k]) * images.col(k).square();
    }
  });
  // A feature that is nearly a factor has 1 - h near psi, and never below it.
  const Array slack = (1 - leverage).max(psi);
  unit_ = psi / slack;
  // The last term covers the rounding of the two parts of H, which nearly cancel there.
  diagonal_ = (1 - 2 * leverage * (1 + spare) + 16 * kEpsilon) / slack.square();

  // With every solution, t is the same g without the cancellation.
  gradient_ = (spectrum.is_whole() ? spare : Array(excess / psi)) / slack;

  coupling_.setOnes(active_, width);
  for (Index m = active_; m < width; ++m) {
    for (Index n = 0; n < active_; ++n) {
      const double gap = std::max(values[n] - values[m], 1e-8 * values[n]);
      coupling_(n, m) = 2 * values[n] * (1 - values[m]) / gap;
    }
  }

  Vector residuals(factors);
  parallel_for(factors, kReadWork * p * factors,
               [&](Index k, int) { residuals[k] = spectrum.squared_residual(k); });
  for (Index k = 0; k < factors; ++k) {
    const double squared = residuals[k], residual = std::sqrt(squared);
    const double rise = squared / std::max({values[k] - values[width - 1], residual, 1e-12});
    const double reached = values[k] + rise;
    if (reached > 1) loadings_gain_ += 0.5 * rise * (1 - 1 / reached);
  }
}

Vector ProfileDerivatives::hessian_times(const Vector& z) const {
  const auto active = spectrum_.vectors().leftCols(active_);
  const Matrix overlaps =
      weighted_inner_products(active, unit_.cwiseProduct(z), spectrum_.vectors());
  const Vector coupled =
      diagonal_of_product(active, coupling_.cwiseProduct(overlaps), spectrum_.vectors());
  return diagonal_.cwiseProduct(z) + unit_.cwiseProduct(coupled);
}

Vector ProfileDerivatives::em_uniquenesses() const {
  const auto psi = spectrum_.uniquenesses().array();
  return psi * (1 - gradient_.array() * psi / unit_.array());
}

}  // namespace loadstone::factor
