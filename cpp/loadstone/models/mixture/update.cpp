#include "loadstone/models/mixture/em.hpp"
#include "loadstone/models/mixture/full.hpp"
#include "loadstone/models/mixture/student.hpp"

namespace loadstone::mixture {
namespace {

// A component with less than this share of a row is vacated.
constexpr double kVanishingRows = 1e-9;

class Updater {
 public:
  Updater(const Problem& problem, const Parameters& parameters, const Em::Statistics& statistics)
      : problem_(problem),
        statistics_(statistics),
        next_(parameters),
        residuals_(parameters.size()),
        counts_(parameters.size()),
        scatters_(parameters.size()),
        pseudo_squares_(problem.prior.pseudo_squares()),
        floor_(problem.prior.floor()),
        varying_(problem.centring.scale) {
    if (problem.noise == Noise::isotropic) floor_ = varying_ * (floor_.sum() / varying_.sum());
  }

  Parameters run() {
    const double q = next_.factors(), work = (12 * q * q + 1200) * next_.features();
    const bool shared = problem_.noise == Noise::shared;
    parallel_for(next_.size(), work * next_.size(), [&](Index k, int) {
      const factor::Statistics& own = statistics_.components[k];
      next_.weights[k] = own.weight > kVanishingRows * problem_.row_weight ? own.weight : 0;
      if (next_.weights[k] == 0) return;
      if (problem_.is_full) {
        Scatter scatter = scatter_of(next_.components[k], own);
        next_.components[k].mean = std::move(scatter.mean);
        scatters_[k] = std::move(scatter.squares);
        if (!shared) finish_full({k});
        return;
      }
      factor::Regression regression = regress(next_.components[k], own);
      // Loadings that no cell bears out would only add to the cost of the blur.
      if (own.has_holes() && problem_.ties.any())
        regression.loadings.array().colwise() *= regression.counts.array().sign().abs();
      next_.components[k].mean = std::move(regression.mean);
      next_.components[k].loadings = std::move(regression.loadings);
      residuals_[k] = std::move(regression.residual);
      counts_[k] = std::move(regression.counts);
      if (!shared) finish({k});
    });
    if (shared) problem_.is_full ? finish_full(next_.occupied()) : finish(next_.occupied());
    next_.weights /= next_.weights.sum();
    return std::move(next_);
  }

 private:
  // For components that have one noise between them.
  void finish(const Indices& members) {
    const bool held = problem_.noise == Noise::held;
    const Vector noise = held ? next_.components[members[0]].noise_variance
                              : Vector(fit_noise(members).array() + problem_.ridge * varying_);
    const bool gaussian = std::isinf(next_.degrees_of_freedom[members[0]]);
    const double scale = held || gaussian ? 1 : fit_mean_scale(members, noise);
    for (Index k : members) {
      next_.components[k].noise_variance = noise / scale;
      next_.components[k].loadings /= std::sqrt(scale);
      if (!problem_.fits_degrees) continue;
      const factor::Statistics& own = statistics_.components[k];
      next_.degrees_of_freedom[k] = fit_degrees(
          (own.second(0, 0) / scale - statistics_.log_scales[k]) / own.weight + std::log(scale));
    }
  }

  void finish_full(const Indices& members) {
    if (problem_.noise == Noise::held) return;
    Matrix covariance = pseudo_squares_.matrix().asDiagonal();
    double weight = 0;
    for (Index k : members) {
      covariance += scatters_[k];
      weight += statistics_.components[k].weight;
    }
    covariance /= weight;
    covariance.diagonal().array() += problem_.ridge;
    const factor::Parameters fitted =
        with_covariance(next_.components[members[0]].mean, covariance, floor_);
    for (Index k : members) {
      next_.components[k].loadings = fitted.loadings;
      next_.components[k].noise_variance = fitted.noise_variance;
    }
  }

  Vector fit_noise(const Indices& members) const {
    Eigen::ArrayXd squares = pseudo_squares_, counts = Eigen::ArrayXd::Zero(squares.size());
    Eigen::ArrayXd least = floor_;
    for (Index k : members) {
      // Past this, the distances would lose all their digits.
      least = least.max(1e-13 * next_.components[k].loadings.rowwise().squaredNorm().array());
      squares += residuals_[k].array();
      counts += counts_[k].array();
    }
    if (problem_.noise == Noise::isotropic) {
      return (varying_ * (squares.sum() / (counts * varying_).sum()))
          .max(varying_ * least.maxCoeff());
    }
    // With less than one observed cell, the prior alone would drive the noise up without limit.
    const Vector& before = next_.components[members[0]].noise_variance;
    const Eigen::ArrayXd fitted = (counts > 0).select(squares / counts, before.array());
    const auto limited = fitted.min(before.cwiseMax(problem_.variance).array());
    return (counts < problem_.row_weight).select(limited, fitted).max(least) * varying_;
  }

  // Maximises -(A log a + B / a + C a) / 2, as far as noise / a stays above its floor.
  double fit_mean_scale(const Indices& members, const Vector& noise) const {
    double a = 0, b = 0;
    for (Index k : members) {
      a += next_.degrees_of_freedom[k] * statistics_.components[k].weight;
      b += next_.degrees_of_freedom[k] * statistics_.components[k].second(0, 0);
    }
    const Eigen::ArrayXd precisions = (varying_ > 0).select(noise.array().inverse(), 0.0);
    const double c = (pseudo_squares_ * precisions).sum();
    return std::min(2 * (b / a) / (1 + std::sqrt(1 + 4 * (b / a) * (c / a))),
                    1 / (floor_ * precisions).maxCoeff());
  }

  const Problem& problem_;
  const Em::Statistics& statistics_;
  Parameters next_;
  std::vector<Vector> residuals_, counts_;
  std::vector<Matrix> scatters_;
  Eigen::ArrayXd pseudo_squares_, floor_, varying_;
};

}  // namespace

Parameters Em::update(const Parameters& parameters, const Statistics& statistics) const {
  return Updater(*problem, parameters, statistics).run();
}

}  // namespace loadstone::mixture
