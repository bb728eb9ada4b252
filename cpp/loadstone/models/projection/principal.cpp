#include "loadstone/models/projection/principal.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/blend.hpp"
#include "loadstone/models/factor/restarts.hpp"
#include "loadstone/models/factor/selection.hpp"
#include "loadstone/models/factor/starts.hpp"
#include "loadstone/models/rotation/rotate.hpp"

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

factor::Ascent first_ascent(ScaledData& data, Index factors, Random random) {
  constexpr double kLeastUniqueness = 0.005;  // as in R's factanal
  return factor::start_at(factor::equal_uniquenesses(data.size(), factors), data.correlation(),
                          factors, kLeastUniqueness, random);
}

// No factor is quite without loadings.
Parameters leading_factors(factor::Spectrum& spectrum, Index q) {
  spectrum.widen(q);
  for (int step = 0; spectrum.values().size() < q || (step > 0 && step < 3); ++step) {
    spectrum.move_to(Vector(spectrum.uniquenesses()));
  }
  const Vector lengths = (spectrum.values().head(q).array() - 1).max(kFaintStrength).sqrt();
  const Vector& noise = spectrum.uniquenesses();
  return {Vector::Zero(noise.size()),
          noise.asDiagonal() * spectrum.vectors().leftCols(q) * lengths.asDiagonal(), noise};
}

}  // namespace

Parameters principal_start(ScaledData& data, Index factors, Random random) {
  const Index p = data.size();
  const Axes axes = principal_axes(data.correlation(), factors, {1e-2, 5}, random);
  const double total = data.correlation().diagonal().sum();
  const double noise =
      std::max((total - axes.values.sum()) / std::max<Index>(p - factors, 1), 1e-4 * total / p);
  const Vector lengths = (axes.values.array() - noise).max(kFaintStrength * noise).sqrt();
  return {Vector::Zero(p), axes.vectors * lengths.asDiagonal(), Vector::Constant(p, noise)};
}

Parameters factor_start(ScaledData& data, Index factors, Random random) {
  const Stage stage = Stage::unless_in_one("starting");
  const Index q = std::min(factors, data.size());
  factor::Ascent ascent = first_ascent(data, q, random);
  const StoppingRule rule{1e-5, 100};
  ascent.climb(rule);
  const Vector& found = ascent.spectrum.uniquenesses();
  restart(ascent, data.correlation(), found.cwiseMax(0.1 * found.mean()), {{}, rule}, random, {});
  return leading_factors(ascent.spectrum, q);
}

Parameters generous_start(ScaledData& data, Index spare, Index most, Random random) {
  const Stage stage = Stage::unless_in_one("starting");
  factor::Ascent ascent = first_ascent(data, 1, random);
  select_factors(ascent, data.correlation(), random, most);
  return leading_factors(ascent.spectrum, std::min(ascent.factors + spare, most));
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
               Random random, const Monitor<Fit>& monitor) {
  Indices varying_groups;
  for (Index j : data.correlation().columns()) varying_groups.push_back(groups.at(j));
  PooledEm em{data, varying_groups};
  Fit fit{principal_start(data, std::min(factors, data.size()), random), {}};
  const Stage stage = Stage::unless_in_one("fitting");
  fit.summary = run_squarem(em, fit.parameters, rule, [&](const Convergence& so_far) {
    return monitor && monitor([&] { return Fit{fit.parameters, so_far}; });
  });
  return fit;
}

}  // namespace loadstone::projection
