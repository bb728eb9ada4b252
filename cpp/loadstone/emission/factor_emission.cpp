#include "loadstone/emission/factor_emission.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/emission/factor/orientation.hpp"
#include "loadstone/emission/gaussian/evaluator.hpp"
#include "loadstone/emission/gaussian/student.hpp"

namespace loadstone::emission {
namespace {

// The component for standardised columns, as the shrinkage needs it.
factor::Parameters in_units_of(const Vector& variance, const factor::Parameters& component) {
  const Vector precision = (variance.array() > 0).select(variance.cwiseInverse(), 0.0);
  return {{},
          precision.cwiseSqrt().asDiagonal() * component.loadings,
          precision.cwiseProduct(component.noise_variance)};
}

class FactorUpdater {
 public:
  FactorUpdater(FactorEmission& emission, const GaussianStatistics& statistics)
      : settings_(*emission.settings),
        statistics_(statistics),
        next_(emission),
        residuals_(emission.components.size()),
        counts_(emission.components.size()),
        pseudo_squares_(settings_.prior.pseudo_squares()),
        floor_(settings_.prior.floor()),
        varying_(settings_.centring.scale) {
    if (settings_.noise == Noise::isotropic) floor_ = varying_ * (floor_.sum() / varying_.sum());
  }

  void run(const Indices& active) {
    const bool shared = settings_.noise == Noise::shared;
    const double work = setup_work(next_.components[0]) * length(active);
    parallel_for(length(active), work, [&](Index c, int) {
      fit_mean_and_loadings(active[c]);
      if (!shared) finish({active[c]});
    });
    if (shared) finish(active);
  }

 private:
  void fit_mean_and_loadings(Index k) {
    const factor::Statistics& sums = statistics_.components[k];
    factor::Regression regression = settings_.shrinkage.empty()
                                        ? regress(next_.components[k], sums)
                                        : regress_shrunk(next_.components[k], sums);
    // Loadings that no cell bears out would only add to the cost of the blur.
    if (sums.has_holes() && settings_.ties.any())
      regression.loadings.array().colwise() *= regression.counts.array().sign().abs();
    next_.components[k].mean = std::move(regression.mean);
    next_.components[k].loadings = std::move(regression.loadings);
    residuals_[k] = std::move(regression.residual);
    counts_[k] = std::move(regression.counts);
  }

  factor::Regression regress_shrunk(const factor::Parameters& component,
                                    const factor::Statistics& sums) const {
    const Vector& within = settings_.prior.within;
    const factor::Parameters standardised = in_units_of(within, component);
    const Vector ridges = settings_.shrinkage.ridges(standardised.noise_variance);
    factor::Regression regression = regress_with_ridges(
        component, sums, settings_.row_weight * ridges, settings_.shrinkage.outweighs_rows());
    factor::Regression pseudo{{}, {}, Vector::Zero(within.size()), {}, Vector::Zero(within.size())};
    settings_.shrinkage.add_pseudo_cells(standardised, pseudo);
    regression.residual += settings_.row_weight * pseudo.residual.cwiseProduct(within);
    regression.counts += settings_.row_weight * pseudo.counts;
    return regression;
  }

  // For components that have one noise between them.
  void finish(const Indices& members) {
    const bool held = settings_.noise == Noise::held;
    const Vector noise = held ? next_.components[members[0]].noise_variance
                              : Vector(fit_noise(members).array() + settings_.ridge * varying_);
    const bool gaussian = std::isinf(next_.degrees_of_freedom[members[0]]);
    const bool is_plain = held || gaussian || !settings_.shrinkage.empty();
    const double scale = is_plain ? 1 : fit_mean_scale(members, noise);
    for (Index k : members) {
      next_.components[k].noise_variance = noise / scale;
      next_.components[k].loadings /= std::sqrt(scale);
      if (!settings_.fits_degrees) continue;
      const factor::Statistics& sums = statistics_.components[k];
      next_.degrees_of_freedom[k] = fit_degrees(
          (sums.second(0, 0) / scale - statistics_.log_scales[k]) / sums.weight + std::log(scale));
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
    if (settings_.noise == Noise::isotropic) {
      return (varying_ * (squares.sum() / (counts * varying_).sum()))
          .max(varying_ * least.maxCoeff());
    }
    // With less than one observed cell, the prior alone would drive the noise up without limit.
    const Vector& before = next_.components[members[0]].noise_variance;
    const Eigen::ArrayXd fitted = (counts > 0).select(squares / counts, before.array());
    const auto limited = fitted.min(before.cwiseMax(settings_.variance).array());
    return (counts < settings_.row_weight).select(limited, fitted).max(least) * varying_;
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

  const GaussianSettings& settings_;
  const GaussianStatistics& statistics_;
  FactorEmission& next_;
  std::vector<Vector> residuals_, counts_;
  Eigen::ArrayXd pseudo_squares_, floor_, varying_;
};

}  // namespace

void FactorEmission::update(const Statistics& statistics, const Indices& active) {
  FactorUpdater(*this, static_cast<const GaussianStatistics&>(statistics)).run(active);
}

std::unique_ptr<Evaluator> FactorEmission::evaluator(const Table& table, const Indices& active,
                                                     Precision precision) const {
  return std::make_unique<GaussianEvaluator>(*this, table, active, Sums::all, precision);
}

Boxed<Emission> FactorEmission::copies_of(Index k, Index count) const {
  FactorEmission copies;
  copies.copy_component(*this, k, count);
  return copies;
}

double FactorEmission::log_prior(const Indices& active) const {
  double total = GaussianEmission::log_prior(active);
  if (settings->shrinkage.empty()) return total;
  for (Index k : active) {
    total += settings->row_weight *
             settings->shrinkage.penalty(in_units_of(settings->prior.within, components[k]));
  }
  return total;
}

void FactorEmission::start(Index factors, Random& random) {
  const Vector deviations = settings->variance.cwiseSqrt();
  for (factor::Parameters& component : components) {
    component.loadings.setZero(deviations.size(), factors);
    for (Index j = 0; j < deviations.size(); ++j) {
      if (deviations[j] == 0) continue;
      for (double& loading : component.loadings.row(j)) {
        loading = deviations[j] * (2 * random.uniform() - 1);
      }
    }
  }
}

void FactorEmission::conform(Random& random) {
  for (factor::Parameters& component : components) revive_factors(component, random);
}

void FactorEmission::orient() {
  for (factor::Parameters& component : components) factor::orient(component);
}

ComponentFit FactorEmission::fit_of(Index k, const factor::Statistics& statistics) const {
  ComponentFit fit{regress(components[k], statistics), 1e-12 * statistics.squares};
  fit.regression.loadings = {};
  return fit;
}

}  // namespace loadstone::emission
