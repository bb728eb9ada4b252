#include "loadstone/models/rotation/criteria.hpp"

namespace loadstone::rotation {
namespace {

// sum(S o X) / 4 for X = a * (other entries of the row) + b * (others of the column) + c * (the
// other columns' totals).
Criterion quartic(double a, double b, double c) {
  return [=](const Matrix& loadings, Matrix& gradient) {
    Eigen::ArrayXd rows = Eigen::ArrayXd::Zero(loadings.rows());
    for (Index k = 0; k < loadings.cols(); ++k) rows += loadings.col(k).array().square();
    const double total = rows.sum();
    gradient.resizeLike(loadings);
    for (Index k = 0; k < loadings.cols(); ++k) {
      const auto pattern = loadings.col(k).array();
      const double column = pattern.square().sum();
      gradient.col(k) =
          pattern * (a * rows - (a + b) * pattern.square() + b * column + c * (total - column));
    }
    return gradient.cwiseProduct(loadings).sum() / 4;
  };
}

}  // namespace

Criterion crawford_ferguson(double kappa) { return quartic(1 - kappa, kappa, 0); }

Criterion oblimin(double gamma) {
  return [gamma](const Matrix& loadings, Matrix& gradient) {
    return quartic(1, 0, -gamma / loadings.rows())(loadings, gradient);
  };
}

Criterion geomin(double delta) {
  return [delta](const Matrix& loadings, Matrix& gradient) {
    constexpr Index kSafeProduct = 16;
    const Index p = loadings.rows(), q = loadings.cols();
    gradient = loadings.array().square() + delta;
    Eigen::ArrayXd logs = Eigen::ArrayXd::Zero(p), product(p);
    for (Index first = 0; first < q; first += kSafeProduct) {
      product.setOnes();
      for (Index k = first; k < std::min(first + kSafeProduct, q); ++k)
        product *= gradient.col(k).array();
      logs += product.log();
    }
    const Eigen::ArrayXd means = (logs / q).exp();
    for (Index k = 0; k < q; ++k) {
      gradient.col(k) = 2.0 / q * means * loadings.col(k).array() / gradient.col(k).array();
    }
    return means.sum();
  };
}

Criterion simplimax(Index count) {
  return [count](const Matrix& loadings, Matrix& gradient) {
    Vector sizes = loadings.reshaped().cwiseAbs();
    std::nth_element(sizes.begin(), sizes.begin() + count - 1, sizes.end());
    gradient = (loadings.array().abs() <= sizes[count - 1]).select(2 * loadings, 0.0);
    return sizes.head(count).squaredNorm();
  };
}

Criterion bifactor() {
  return [](const Matrix& loadings, Matrix& gradient) {
    Matrix groups = loadings;
    groups.col(0).setZero();
    return quartic(4, 0, 0)(groups, gradient);
  };
}

Criterion target(Matrix wanted) {
  return [wanted = std::move(wanted)](const Matrix& loadings, Matrix& gradient) {
    gradient = wanted.array().isNaN().select(0.0, 2 * (loadings - wanted));
    return gradient.squaredNorm() / 4;
  };
}

}  // namespace loadstone::rotation
