#include "loadstone/emission/factor/shrinkage.hpp"

namespace loadstone::factor {
namespace {

// With this many cells for each coefficient, maximum likelihood is a sixth short of the noise.
constexpr double kEnoughPerCoefficient = 6;
constexpr double kNearlyComplete = 0.75;
// In simulations with communalities from 0.2 to 0.95, these two kept the uniqueness near the
// squared error on new rows.
constexpr double kPriorCommunality = 0.7;  // q tau
constexpr double kPseudoSquares = 0.5;     // c

}  // namespace

Shrinkage::Shrinkage(const Vector& shares, double n, Index factors) {
  const double enough = std::min(kEnoughPerCoefficient * (factors + 1), kNearlyComplete * n);
  const double tau = kPriorCommunality / factors;
  double strength = 0;
  for (Index j = 0; j < shares.size(); ++j) {
    const double m = shares[j] * n, w = std::min(2 - 2 * m / enough, 1.0);
    if (w < 1e-9) continue;  // the rounding of a share must not decide
    const double left = std::max(m - 1, 1.0), used = std::min<double>(factors, left);
    // Weights can leave less than two cells, and mu must stay below m.
    const double mu = 2 * m / std::max(m + 1, 3.0);
    columns_.push_back(
        {j, w / tau, m * tau, w * used * (2 - used / left), w * mu, w * kPseudoSquares});
    strength += w;
  }
  outweighs_rows_ = strength > 8 * n;  // below this, imputations are better without expansion
}

double Shrinkage::penalty(const Parameters& model) const {
  double twice = 0;
  for (const Column& column : columns_) {
    const double psi = model.noise_variance[column.position];
    if (psi == 0) continue;
    twice += column.mu * std::log(psi) - column.nu * std::log1p(column.spread / psi) -
             column.c / psi - column.precision * model.loadings.row(column.position).squaredNorm();
  }
  return twice / 2;
}

void Shrinkage::add_gradient(const Parameters& model, Parameters& gradient) const {
  for (const Column& column : columns_) {
    const Index j = column.position;
    const double psi = model.noise_variance[j];
    if (psi == 0) continue;
    gradient.loadings.row(j) -= column.precision * model.loadings.row(j);
    gradient.noise_variance[j] +=
        (column.mu + column.nu * column.spread / (psi + column.spread) + column.c / psi) / psi / 2;
  }
}

Vector Shrinkage::ridges(const Vector& uniquenesses) const {
  Vector result = Vector::Zero(uniquenesses.size());
  for (const Column& column : columns_)
    result[column.position] = column.precision * uniquenesses[column.position];
  return result;
}

// The term in nu is convex in 1 / psi, so its tangent there lies below it.
void Shrinkage::add_pseudo_cells(const Parameters& model, Regression& regression) const {
  for (const Column& column : columns_) {
    const Index j = column.position;
    const double psi = model.noise_variance[j];
    regression.residual[j] += column.c + column.nu * column.spread * psi / (psi + column.spread);
    regression.counts[j] -= column.mu;
  }
}

}  // namespace loadstone::factor
