#include "loadstone/emission/gaussian/gaussian.hpp"

namespace loadstone::emission {

void GaussianStatistics::operator+=(const Statistics& other) {
  const auto& more = static_cast<const GaussianStatistics&>(other);
  log_scales += more.log_scales;
  for (Index k = 0; k < length(components); ++k) {
    components[k] += more.components[k];
    if (blurs[k].size() == 0) {
      blurs[k] = more.blurs[k];
    } else if (more.blurs[k].size() > 0) {
      blurs[k] += more.blurs[k];
    }
  }
}

void GaussianEmission::fields(Archive& archive) {
  if (!settings) settings = std::make_shared<GaussianSettings>();
  archive(settings->centring.centre, settings->centring.scale, settings->fits_degrees,
          settings->ties, components, degrees_of_freedom);
}

double GaussianEmission::log_prior(const Indices& active) const {
  const Eigen::ArrayXd squares = settings->prior.pseudo_squares();
  double total = 0;
  for (Index k : active) {
    total -= 0.5 * (squares / noise_of(k).array().max(std::numeric_limits<double>::min())).sum();
    if (settings->noise == Noise::shared || settings->noise == Noise::held) break;
  }
  return total;
}

void GaussianEmission::replace(Index k, const Emission& other, Index other_k) {
  const auto& source = static_cast<const GaussianEmission&>(other);
  components[k] = source.components[other_k];
  degrees_of_freedom[k] = source.degrees_of_freedom[other_k];
}

void GaussianEmission::copy_component(const GaussianEmission& original, Index k, Index count) {
  components.assign(count, original.components[k]);
  degrees_of_freedom.setConstant(count, original.degrees_of_freedom[k]);
  settings = original.settings;
  if (settings->noise != Noise::shared) return;
  settings = std::make_shared<GaussianSettings>(*settings);
  settings->noise = Noise::held;
}

// A component with q + 2 rows or fewer fits them exactly, whatever they are. It owes to that all
// that it has beyond a component with ordinary noise. Three more rows clear the debt.
double GaussianEmission::optimism(Index k, double weight, bool on_sample) const {
  const double rows = weight / settings->row_weight, q = factors();
  const double share = std::clamp((q + 5 - rows) / 3, 0.0, 1.0);
  if (weight == 0 || (share == 0 && !on_sample)) return 0;
  const Eigen::ArrayXd noise = noise_of(k);
  const auto per_cell = (settings->prior.within.array() / noise).max(1.0).log() + 1;
  const double most = 0.5 * weight * (noise > 0).select(per_cell, 0.0).sum();
  if (!on_sample) return share * most;
  // The sample stands in for other rows, so AIC's correction for small samples applies as well.
  const double parameters = (noise > 0).count() * parameters_per_feature();
  const double correction = parameters * (q + 3) / std::max(rows - q - 3, 1e-9);
  return std::min(most, settings->row_weight * correction);
}

Prior GaussianEmission::estimate_prior(const GaussianStatistics& statistics,
                                       bool spares_tight) const {
  std::vector<ComponentFit> fits;
  for (Index k = 0; k < length(components); ++k) {
    if (statistics.components[k].weight == 0) continue;
    ComponentFit& fit = fits.emplace_back(fit_of(k, statistics.components[k]));
    // What is left of a constant is the rounding of its sums, or of its centring.
    fit.rounding += 1e-28 * statistics.components[k].weight * settings->variance;
    fit.blur = statistics.blurs[k];
  }
  return prior_from(std::move(fits), settings->prior.strength, settings->row_weight,
                    settings->variance, factors(), spares_tight);
}

}  // namespace loadstone::emission
