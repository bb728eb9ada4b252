#include "loadstone/models/factor/swaps.hpp"

#include <numeric>

#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {
namespace {

Indices ascending(const Vector& keys) {
  Indices order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) { return keys[a] < keys[b]; });
  return order;
}

// Of numbers between 1e-9 and 1e9, of which one logarithm serves many.
double sum_of_logs(const Eigen::ArrayXd& values) {
  double sum = 0;
  for (Index index = 0; index < divide_up(values.size(), 32); ++index) {
    const auto [first, size] = piece(index, 32, values.size());
    sum += std::log(values.segment(first, size).prod());
  }
  return sum;
}

// The chance of a rank falls as its reciprocal.
Index draw_early(const Indices& order, Random& random) {
  const double rank = 2 * (std::pow(1 + length(order) / 2.0, random.uniform()) - 1);
  return order[std::min(static_cast<Index>(rank), length(order) - 1)];
}

// Turns the factors so that the last runs through this feature, and gives that one to the noise.
void take_out(Standardised& model, Index count, Index feature) {
  auto loadings = model.loadings.leftCols(count);
  Vector axis = loadings.row(feature).normalized();
  axis[count - 1] += axis[count - 1] < 0 ? -1 : 1;
  const Vector along = product(loadings, axis) * (-2 / axis.squaredNorm());
  add_product(loadings, along, axis.transpose());
  model.uniquenesses += loadings.col(count - 1).cwiseAbs2();
}

}  // namespace

Swaps::Swaps(const Matrix& correlations, const Matrix& inverse, Standardised maximum)
    : correlations_(correlations), inverse_(inverse), maximum_(std::move(maximum)) {
  const Index p = correlations.rows();
  const Matrix& loadings = maximum_.loadings;
  const Eigen::ArrayXd precisions = maximum_.uniquenesses.cwiseInverse();
  Vector losses(p), gains(p);
  for_each_strip(p, p * (2.0 * loadings.cols() + 40), [&](Range features) {
    Eigen::ArrayXd squares(p);
    Matrix common(p, 8);
    for (Index i = 0, j = features.first; i < features.size; ++i, ++j) {
      if (i % 8 == 0) {
        common.setZero(p, std::min<Index>(8, features.size - i));
        add_product(common, loadings, loadings.middleRows(j, common.cols()).transpose());
      }
      const auto shared = common.col(i % 8).array();
      squares = 1 + shared.square() * precisions * (1 / (shared[j] + 1e-300));
      losses[j] = sum_of_logs(squares) - std::log(1 + p - squares.inverse().sum());
      squares = (1 - (correlations.col(j).array() - shared).square() * precisions * precisions[j])
                    .max(1e-6);
      squares[j] = 1;
      gains[j] = -sum_of_logs(squares);
    }
  });
  by_loss_ = ascending(losses);
  by_gain_ = ascending(-gains);
  if (inverse.size() > 0) by_excess_ = ascending(precisions / inverse.diagonal().array());
}

// One feature or a few, by either measure. The odds here and below were set on real tables.
Indices Swaps::newcomers(Random& random) const {
  const Index most = maximum_.loadings.cols();
  if (by_excess_.empty() || random.uniform() > 0.4) {
    Indices chosen{draw_early(by_gain_, random)};
    while (length(chosen) < most && random.uniform() < 0.3) {
      chosen.push_back(draw_early(by_gain_, random));
    }
    return chosen;
  }
  const Index j = draw_early(by_excess_, random);
  Indices partners = ascending(-inverse_.col(j).cwiseAbs2().cwiseProduct(maximum_.uniquenesses));
  Index count = 1;
  while (count < most && random.uniform() < 0.65) ++count;
  partners.resize(count);
  return partners;
}

Standardised Swaps::draw(Random& random) const {
  Standardised model = maximum_;
  const Indices chosen = newcomers(random);
  const Index q = model.loadings.cols(), kept = q - length(chosen);
  for (Index count = q; count > kept; --count) take_out(model, count, draw_early(by_loss_, random));
  for (Index k = kept; k < q; ++k) {
    const Index j = chosen[k - kept];
    const auto earlier = model.loadings.leftCols(k);
    Vector left = correlations_.col(j) - product(earlier, earlier.row(j).transpose());
    left[j] = model.uniquenesses[j];
    // A little noise keeps the factors independent, even if a feature is drawn twice.
    for (Index i = 0; i < left.size(); ++i) {
      left[i] += 1e-3 * (random.uniform() - 0.5) *
                 std::sqrt(model.uniquenesses[i] * model.uniquenesses[j]);
    }
    model.loadings.col(k) = left / std::sqrt(model.uniquenesses[j]);
    // Most new factors settle on their feature, and some only lean towards it.
    const double least = random.uniform() < 0.3 ? 0.5 : 0.02;
    model.uniquenesses = (model.uniquenesses - model.loadings.col(k).cwiseAbs2())
                             .cwiseMax(least * model.uniquenesses);
  }
  return model;
}

}  // namespace loadstone::factor
