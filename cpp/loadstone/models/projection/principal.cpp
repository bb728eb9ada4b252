#include "loadstone/models/projection/principal.hpp"

#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/restarts.hpp"
#include "loadstone/models/factor/selection.hpp"
#include "loadstone/models/rotation/rotate.hpp"
#include "loadstone/solver/squarem.hpp"

namespace loadstone::projection {
namespace {

// Beside the noise, what a factor that explains nothing starts with.
constexpr double kFaintStrength = 0.05;

struct PooledEm {
  using Statistics = Sums;

  Sums accumulate(const Parameters& model) { return data.expect(model); }
  Parameters update(const Parameters&, const Sums& sums) const {
    Matrix loadings = product(sums.cross, Cholesky(sums.second).whitener());
    const Vector residuals = sums.squares - loadings.rowwise().squaredNorm();
    return {sums.mean, std::move(loadings), pooled_noise(residuals, sums.squares, groups, 1e-8)};
  }

  ScaledData& data;
  const Indices& groups;
};

}  // namespace

Axes principal_axes(Correlation& covariance, Index count, const StoppingRule& rule, Random random) {
  const Index p = covariance.size();
  const Vector ones = Vector::Ones(p);
  factor::Spectrum spectrum(covariance, std::min(factor::spectrum_width(count), p), random);
  Axes axes{{}, {}, Stop::iteration_limit, 0};
  while (axes.stop != Stop::converged && axes.iterations < rule.max_iterations) {
    if (++axes.iterations == 10) spectrum.widen(factor::spectrum_width(count) + 6);
    spectrum.move_to(ones);
    const Vector& values = spectrum.values();
    axes.stop = values.size() >= count ? Stop::converged : Stop::iteration_limit;
    for (Index k = 0; k < count && axes.stop == Stop::converged; ++k) {
      const double allowed = rule.tolerance * values[k] + 1e-13 * values[0];
      if (spectrum.squared_residual(k) > allowed * allowed) axes.stop = Stop::iteration_limit;
    }
  }
  axes.values = spectrum.values().head(count).cwiseMax(0.0);
  axes.vectors = spectrum.vectors().leftCols(count);
  return axes;
}

Parameters principal_start(ScaledData& data, Index factors, Random random) {
  const Index p = data.size();
  const Axes axes = principal_axes(data.correlation(), factors, {1e-2, 5}, random);
  const double total = data.correlation().diagonal().sum();
  const double noise =
      std::max((total - axes.values.sum()) / std::max<Index>(p - factors, 1), 1e-4 * total / p);
  const Vector lengths = (axes.values.array() - noise).max(kFaintStrength * noise).sqrt();
  return {Vector::Zero(p), axes.vectors * lengths.asDiagonal(), Vector::Constant(p, noise)};
}

Parameters factor_start(ScaledData& data, std::optional<Index> factors, Index spare, Index most,
                        Random random) {
  const Index p = data.size();
  Correlation& correlation = data.correlation();
  const Index first = std::min(factors.value_or(1), p);
  const double start = factor::Spectrum::solves_whole(p, factor::spectrum_width(first)) ? 0.5 : 1;
  factor::Ascent ascent =
      factor::start_at(Vector::Constant(p, start), correlation, first, 0.005, random);
  if (!factors) select_factors(ascent, correlation, random, most);
  if (spare == 0) {
    const StoppingRule rule{1e-5, 100};
    ascent.convergence = {};
    ascent.climb(rule);
    const Vector& found = ascent.spectrum.uniquenesses();
    restart(ascent, correlation, found.cwiseMax(0.1 * found.mean()), {{}, rule}, random, {});
  }

  factor::Spectrum& spectrum = ascent.spectrum;
  const Index q = std::min(ascent.factors + spare, most);
  spectrum.widen(q);
  for (int step = 0; spectrum.values().size() < q || (step > 0 && step < 3); ++step) {
    spectrum.move_to(Vector(spectrum.uniquenesses()));
  }
  const Vector lengths = (spectrum.values().head(q).array() - 1).max(kFaintStrength).sqrt();
  const Vector& noise = spectrum.uniquenesses();
  return {Vector::Zero(p),
          noise.asDiagonal() * spectrum.vectors().leftCols(q) * lengths.asDiagonal(), noise};
}

Matrix varimax_axes(const Matrix& loadings, Random& random) {
  const Index p = loadings.rows(), q = loadings.cols();
  const Index starts = std::clamp<Index>(1'000'000 / (p * q * q), 1, 8);
  const rotation::Options options{false, Matrix::Identity(q, q), starts,
                                  std::uint64_t(random.below(1 << 30)), true};
  const double size = std::max(loadings.norm() / std::sqrt(p), 1e-100);
  return rotation::rotate(loadings / size, rotation::crawford_ferguson(1.0 / p), options).axes;
}

Fit fit_pooled(ScaledData& data, Index factors, const Indices& groups, const StoppingRule& rule,
               Random random) {
  const Indices own = [&] {
    Indices kept;
    for (Index j : data.correlation().columns()) kept.push_back(groups.at(j));
    return kept;
  }();
  PooledEm em{data, own};
  Fit fit{principal_start(data, std::min(factors, data.size()), random), {}};
  Squarem<PooledEm, Parameters> squarem(em);
  fit.convergence = run_em(squarem, fit.parameters, rule);
  return fit;
}

}  // namespace loadstone::projection
