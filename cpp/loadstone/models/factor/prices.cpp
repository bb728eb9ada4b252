#include "loadstone/models/factor/prices.hpp"

#include "loadstone/models/factor/profile.hpp"

namespace loadstone::factor {
namespace {

constexpr Index kManyColumns = 64;

// The eigenvalue that the k-th factor must pass, were the noise normal.
double noise_edge(Index p, Index k, double n, double margin) {
  const double a = p - k + 1, b = std::max(n - k, 1.0), s = std::sqrt(a) + std::sqrt(b);
  const double quantile = 0.7 + 0.6 * std::log(std::max(n / 100, 1.0)) + (k > 1 ? margin : 0);
  return (s * s + quantile * s * std::cbrt(1 / std::sqrt(a) + 1 / std::sqrt(b))) / b;
}

// What noise adds besides when the uniquenesses are refitted, to second order. They all shrink, and
// with few rows they shrink unequally, which about triples the gain. With a handful, the higher
// orders count too. Both terms are fitted to simulated noise.
double refitting_gain(double edge, Index p, Index k, double n) {
  const double a = p - k + 1, b = std::max(n - k, 1.0);
  return std::pow(edge - 1, 2) / (2 * a) * (1 + (2.3 + 40 / (b * b)) * a / (a + n));
}

double raised(double noise_price, const Prices& prices, Index k) {
  // Among many columns, uneven noise raises the top of the spectrum more than its bulk.
  const double multiple = std::pow(prices.dispersion, prices.p > kManyColumns ? 2 : 1);
  const double wanted = std::max(noise_price * multiple, prices.share * prices.least_gain);
  return std::max(noise_price, std::min(wanted, factor_price(prices.p, k, prices.n)));
}

}  // namespace

double Prices::of_eigenvalue(Index k) const {
  return raised(share * factor_gain(noise_edge(p, k, share * n, margin)), *this, k);
}

double Prices::of_factors(Index fewer, Index more) const {
  double price = 0;
  for (Index k = fewer + 1; k <= more; ++k) {
    const double edge = noise_edge(p, k, share * n, margin);
    const double noise = factor_gain(edge) + refitting_gain(edge, p, k, share * n);
    price += raised(share * noise, *this, k);
  }
  return price;
}

double least_gain(double first_value) {
  return factor_gain(1 + std::min(0.5, 0.1 * (first_value - 1)));
}

}  // namespace loadstone::factor
