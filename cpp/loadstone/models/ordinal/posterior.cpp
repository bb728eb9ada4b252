#include "loadstone/models/ordinal/posterior.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/decompositions.hpp"

namespace loadstone::ordinal {
namespace {

constexpr int kMostSweeps = 100;
// A sweep in which no mean moves by more than this many posterior deviations is the last.
constexpr double kSettled = 1e-4;
constexpr double kTilt = 0.01;  // in posterior deviations
constexpr Index kRowsPerTask = 64;

// The normal tail beyond x >= 0, over the density at x. Far out, both would underflow.
double mills_ratio(double x) {
  if (x < 20) return 0.5 * std::erfc(x / std::sqrt(2.0)) * std::exp(0.5 * (x * x + kLogTwoPi));
  double denominator = x;
  for (int k = 8; k > 0; --k) denominator = x + k / denominator;
  return 1 / denominator;
}

struct Truncated {
  double mean, variance, log_probability;
};

// A standard normal variable between two limits, of which one may be infinite.
Truncated truncate(double low, double high) {
  if (low + high < 0) {
    const Truncated mirrored = truncate(-high, -low);
    return {-mirrored.mean, mirrored.variance, mirrored.log_probability};
  }
  // Densities and the mass are in units of the highest density between the limits.
  const double peak = std::max(low, 0.0), log_unit = -0.5 * (peak * peak + kLogTwoPi);
  const auto density = [&](double x) { return std::exp(0.5 * (peak - x) * (peak + x)); };
  const double at_low = density(low), at_high = density(high);
  const double mass = low > 0 ? mills_ratio(low) - at_high * mills_ratio(high)
                              : (std::erf(high / std::sqrt(2.0)) - std::erf(low / std::sqrt(2.0))) *
                                    0.5 * std::exp(0.5 * kLogTwoPi);
  const double mean = (at_low - at_high) / mass;
  const double second = 1 + (low * at_low - (at_high > 0 ? high * at_high : 0)) / mass;
  return {mean, std::clamp(second - mean * mean, 0.0, 1.0), log_unit + std::log(mass)};
}

struct Site {
  // The logarithm of its mean under N(mean, variance).
  double log_mean(double mean, double variance) const {
    const double gain = 1 + tau * variance;
    return 0.5 * ((nu * (2 * mean + nu * variance) - tau * mean * mean) / gain - std::log(gain));
  }

  double tau = 0, nu = 0;
};

class Propagation {
 public:
  explicit Propagation(const factor::Parameters& model)
      : components_(model.loadings.transpose()),
        noise_(model.noise_variance),
        pull_(model.factors()) {}

  // Returns the row's log-probability.
  double run(const double* lower, const double* upper) {
    mean.setZero(pull_.size());
    covariance.setIdentity(pull_.size(), pull_.size());
    sites_.assign(noise_.size(), {});
    log_integral_ = 0;
    settle(lower, upper);
    return log_integral_ + log_scales_;
  }

  // After `run`. The slopes are taken where EP's covariance is I, so all are equally precise.
  Matrix response(const double* lower, const double* upper) {
    const Vector centre = mean;
    const Matrix spread = covariance;
    const std::vector<Site> sites = sites_;
    const Cholesky cholesky(spread);
    const Matrix& root = cholesky.factor();
    Matrix slopes(centre.size(), centre.size());
    for (Index k = 0; k < centre.size(); ++k) {
      mean = centre + kTilt * root.col(k);
      covariance = spread;
      sites_ = sites;
      settle(lower, upper);
      slopes.col(k) = (mean - centre) / kTilt;
    }
    const Matrix result = slopes.lazyProduct(root.transpose());
    return (result + result.transpose()) / 2;
  }

  Vector mean;
  Matrix covariance;

 private:
  void settle(const double* lower, const double* upper) {
    for (int sweep = 0; sweep == 0 || (sweep < kMostSweeps && largest_move_ > kSettled); ++sweep) {
      largest_move_ = log_scales_ = 0;
      for (Index j = 0; j < noise_.size(); ++j) {
        if (!std::isnan(lower[j])) refit_site(j, lower[j], upper[j]);
      }
    }
  }

  void refit_site(Index j, double low, double high) {
    pull_.noalias() = covariance.lazyProduct(components_.col(j));
    const double now = components_.col(j).dot(mean), spread = components_.col(j).dot(pull_);
    Site& site = sites_[j];
    const double rest = 1 - site.tau * spread;
    const double m = (now - site.nu * spread) / rest, v = spread / rest;
    const double root = std::sqrt(v + noise_[j]), z = (low - m) / root;
    const auto [r, u, log_probability] =
        low < high ? truncate(z, (high - m) / root)
                   : Truncated{z, 0, -0.5 * (z * z + kLogTwoPi) - std::log(root)};
    const double left = noise_[j] + u * v;
    const Site next{(1 - u) / left, (r * root + m * (1 - u)) / left};
    const Site change{next.tau - site.tau, next.nu - site.nu};
    site = next;

    const double gain = 1 + change.tau * spread, step = (change.nu - change.tau * now) / gain;
    mean += step * pull_;
    covariance.noalias() -= (change.tau / gain * pull_).lazyProduct(pull_.transpose());
    log_integral_ += change.log_mean(now, spread);
    log_scales_ += log_probability - site.log_mean(m, v);
    largest_move_ =
        std::max({largest_move_, std::abs(step) * std::sqrt(spread), std::abs(gain - 1)});
  }

  Matrix components_;
  const Vector& noise_;
  Vector pull_;  // Cov(f, h)
  std::vector<Site> sites_;
  double log_integral_ = 0, log_scales_ = 0, largest_move_ = 0;
};

}  // namespace

Posteriors infer(const factor::Parameters& model, const ConstMatrixRef& lower,
                 const ConstMatrixRef& upper, bool with_covariances) {
  const Index n = lower.cols(), q = model.factors();
  Posteriors result{Matrix(q, n), Matrix(with_covariances ? q * q : 0, n), Vector(n)};
  parallel_for(divide_up(n, kRowsPerTask), lower.size() * (5e3 + 20 * q * q), [&](Index task, int) {
    const Range rows = piece(task, kRowsPerTask, n);
    Propagation propagation(model);
    for (Index i = rows.first; i < rows.first + rows.size; ++i) {
      const double *low = lower.col(i).data(), *high = upper.col(i).data();
      result.log_probabilities[i] = propagation.run(low, high);
      result.means.col(i) = propagation.mean;
      if (with_covariances) result.covariances.col(i) = propagation.response(low, high).reshaped();
    }
  });
  return result;
}

}  // namespace loadstone::ordinal
