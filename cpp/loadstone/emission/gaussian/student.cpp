#include "loadstone/emission/gaussian/student.hpp"

#include <unsupported/Eigen/SpecialFunctions>

namespace loadstone::emission {
namespace {

// Rows mostly have the same number of cells, and special functions are slow.
template <class Function>
Lane for_each_count(const Lane& counts, Function&& function) {
  Lane values;
  for (Index i = 0; i < counts.size(); ++i) {
    values[i] = i > 0 && counts[i] == counts[i - 1] ? values[i - 1] : function(counts[i]);
  }
  return values;
}

}  // namespace

Lane student_log_density(double degrees, const factor::Inference& inference) {
  using Eigen::numext::lgamma;
  const double half = degrees / 2, log_gamma = lgamma(half);
  const Lane constant = for_each_count(inference.features, [&](double p) {
    return lgamma(half + p / 2) - log_gamma - p / 2 * (kLogTwoPi + std::log(half));
  });
  const Lane falloff = (degrees + inference.features) * (1 + inference.distance / degrees).log();
  return constant - 0.5 * (inference.log_determinant + falloff);
}

Lane expected_log_scale(double degrees, const factor::Inference& inference) {
  const auto digamma = [&](double p) { return Eigen::numext::digamma((degrees + p) / 2); };
  return for_each_count(inference.features, digamma) - ((degrees + inference.distance) / 2).log();
}

double mean_log_scale(double degrees) {
  return Eigen::numext::digamma(degrees / 2) - std::log(degrees / 2);
}

double fit_degrees(double mean_excess) {
  double low = kFewestDegrees, high = kMostDegrees;
  for (int halving = 0; halving < 50; ++halving) {
    const double middle = std::sqrt(low * high);
    const double slope =
        std::log(middle / 2) - Eigen::numext::digamma(middle / 2) + 1 - mean_excess;
    (slope > 0 ? low : high) = middle;
  }
  return low;
}

}  // namespace loadstone::emission
