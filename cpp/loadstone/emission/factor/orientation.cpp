#include "loadstone/emission/factor/orientation.hpp"

#include <numeric>

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {

void orient(Parameters& parameters, const Vector& weights) {
  Matrix& loadings = parameters.loadings;
  const Index q = parameters.factors();
  if (q == 0) return;
  const auto noise = parameters.noise_variance.array();
  recombine(loadings, loadings,
            eigensystem(weighted_inner_products(loadings, weights, loadings)).vectors);

  Eigen::ArrayXd scale = noise;
  for (Index k = 0; k < q; ++k) scale += loadings.col(k).array().square();
  scale = (scale > 0).select(scale.sqrt().inverse(), 0.0);
  Vector explained(q);
  for (Index k = 0; k < q; ++k) {
    const Eigen::ArrayXd standardised = loadings.col(k).array() * scale;
    explained[k] = standardised.square().sum();
    // A sum that is zero but for rounding must not decide, so the first large loading does.
    double sign = standardised.sum();
    const double largest = standardised.abs().maxCoeff();
    for (Index j = 0; std::abs(sign) < 1e-9 * largest; ++j) {
      if (std::abs(standardised[j]) > largest / 2) sign = standardised[j];
    }
    if (sign < 0) loadings.col(k) *= -1;
  }
  Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, Index> order(q);
  std::iota(order.indices().begin(), order.indices().end(), 0);
  std::stable_sort(order.indices().begin(), order.indices().end(),
                   [&](Index a, Index b) { return explained[a] > explained[b]; });
  loadings = loadings * order;
}

}  // namespace loadstone::factor
