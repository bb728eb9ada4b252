// What solver/squarem.hpp needs to extrapolate a factor model.

#pragma once

#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/solver/squarem.hpp"

namespace loadstone::factor {

// The noise is blended by its logarithms, so it stays positive, and within a factor e of c's.
inline Parameters blended(const Parameters& a, const Parameters& b, const Parameters& c,
                          const Blend& weights) {
  const auto logs = [](const Parameters& model) -> Vector {
    return model.noise_variance.array().log();
  };
  const Vector change = weighted_sum(logs(a), logs(b), logs(c), weights) - logs(c);
  return {weighted_sum(a.mean, b.mean, c.mean, weights),
          weighted_sum(a.loadings, b.loadings, c.loadings, weights),
          c.noise_variance.array() * change.array().max(-1.0).min(1.0).exp()};
}

inline double norm_of_blend(const Parameters& a, const Parameters& b, const Parameters& c,
                            const Blend& weights) {
  const Vector noise = weighted_sum(a.noise_variance, b.noise_variance, c.noise_variance, weights);
  return std::hypot(weighted_sum(a.loadings, b.loadings, c.loadings, weights).norm(),
                    noise.cwiseQuotient(c.noise_variance).norm());
}

}  // namespace loadstone::factor
