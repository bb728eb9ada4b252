#include "loadstone/models/ordinal/polychoric.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/decompositions.hpp"

namespace loadstone::ordinal {
namespace {

constexpr double kPi = 3.14159265358979323846;
constexpr double kLargest = 0.999;
constexpr double kLeastProbability = 1e-15;
constexpr Index kNodes = 12;
using Nodes = Eigen::Array<double, kNodes, 1>;

double normal_below(double x) { return 0.5 * std::erfc(-x / std::sqrt(2.0)); }
double normal_density(double x) { return std::exp(-0.5 * (x * x + kLogTwoPi)); }

// Gauss-Legendre on [0, 1], from the eigenvectors of its Jacobi matrix.
struct Quadrature {
  Quadrature() {
    Matrix jacobi = Matrix::Zero(kNodes, kNodes);
    for (Index k = 1; k < kNodes; ++k) jacobi(k, k - 1) = k / std::sqrt(4.0 * k * k - 1);
    const Eigensystem system = eigensystem(jacobi);
    nodes = (system.values.array() + 1) / 2;
    weights = system.vectors.row(0).array().square();
  }
  Nodes nodes, weights;
};

struct Slope {
  double score = 0, information = 0;
};

// Fisher scoring, inside a bracket that the signs of the score narrow.
template <class SlopeAt>
double maximise(SlopeAt&& slope_at) {
  double low = -kLargest, high = kLargest, rho = 0;
  for (int step = 0; step < 100; ++step) {
    const Slope slope = slope_at(rho);
    if (slope.score == 0 && step == 0) break;
    (slope.score > 0 ? low : high) = rho;
    const double next = rho + slope.score / slope.information;
    if (std::abs(next - rho) < 1e-8 || high - low < 1e-8) break;
    // Where the model fits badly, scoring can swing from side to side.
    rho = next > low && next < high && (step < 12 || step % 2) ? next : (low + high) / 2;
  }
  return rho;
}

Matrix cell_differences(const Matrix& corners) {
  const Index m = corners.rows() - 1, n = corners.cols() - 1;
  return corners.bottomRightCorner(m, n) - corners.topRightCorner(m, n) -
         corners.bottomLeftCorner(m, n) + corners.topLeftCorner(m, n);
}

Slope table_slope(const Matrix& counts, const Matrix& independent, const Vector& a, const Vector& b,
                  double rho) {
  static const Quadrature rule;
  Matrix gained = Matrix::Zero(a.size() + 2, b.size() + 2), density = gained;
  const double end = std::asin(std::abs(rho)), sign = rho < 0 ? -1 : 1, rest = 1 - rho * rho;
  // The integrand steepens towards a right angle, so each panel goes at most halfway there.
  for (double from = 0, to; from < end; from = to) {
    to = std::min(end, (from + kPi / 2) / 2);
    const Nodes sine = sign * (from + (to - from) * rule.nodes).sin();
    const Nodes scale = -0.5 / (1 - sine.square());
    const Nodes weights = sign * (to - from) / (2 * kPi) * rule.weights;
    for (Index j = 0; j < b.size(); ++j) {
      for (Index i = 0; i < a.size(); ++i) {
        const Nodes exponent = (a[i] * a[i] + b[j] * b[j] - 2 * a[i] * b[j] * sine) * scale;
        gained(i + 1, j + 1) += (weights * exponent.max(-600.0).exp()).sum();
      }
    }
  }
  for (Index j = 0; j < b.size(); ++j) {
    for (Index i = 0; i < a.size(); ++i) {
      const double exponent = (a[i] * a[i] + b[j] * b[j] - 2 * a[i] * b[j] * rho) / (2 * rest);
      density(i + 1, j + 1) = std::exp(-exponent) / (2 * kPi * std::sqrt(rest));
    }
  }
  const Eigen::ArrayXXd probability = independent + cell_differences(gained);
  const Eigen::ArrayXXd change = cell_differences(density);
  // Rows in a cell that this correlation rules out call for a weaker one.
  if ((probability < kLeastProbability && counts.array() > 0).any()) return {-sign, 0};
  const Eigen::ArrayXXd relative = change / probability.max(kLeastProbability);
  return {(counts.array() * relative).sum(), counts.sum() * (change * relative).sum()};
}

Vector category_shares(const Vector& thresholds) {
  Vector below(thresholds.size() + 2);
  below << 0, thresholds.unaryExpr(&normal_below), 1;
  return below.tail(thresholds.size() + 1) - below.head(thresholds.size() + 1);
}

double correlate(const Item& a, const Item& b, Index rows) {
  const Index m = a.thresholds.size() + 1, n = b.thresholds.size() + 1;
  Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic> tally;
  tally.setZero(m + 1, n + 1);
  for (Index row = 0; row < rows; ++row) {
    ++tally(std::min<Index>(a.codes[row], m), std::min<Index>(b.codes[row], n));
  }
  Matrix counts = tally.topLeftCorner(m, n).cast<double>();
  if (counts.sum() == 0) return std::nan("");
  Index i, j;
  if (counts.size() == 4 && counts.minCoeff(&i, &j) == 0) {
    // An empty cell of four would give 1 or -1. It gets half a row, and the margins stay.
    counts.array() -= 0.5;
    counts(i, j) += 1;
    counts(1 - i, 1 - j) += 1;
    counts = counts.cwiseMax(0.0);
  }
  const Matrix independent =
      category_shares(a.thresholds) * category_shares(b.thresholds).transpose();
  return maximise([&](double rho) {
    return table_slope(counts, independent, a.thresholds, b.thresholds, rho);
  });
}

Slope serial_slope(const Item& item, const Eigen::Ref<const Vector>& column, double rho) {
  const Index last = item.thresholds.size();
  const double spread = std::sqrt(1 - rho * rho);
  Slope slope;
  for (Index row = 0; row < column.size(); ++row) {
    const Index code = item.codes[row];
    const double z = column[row];
    if (code > last || std::isnan(z)) continue;
    const double low = code > 0 ? item.thresholds[code - 1] : -30;
    const double high = code < last ? item.thresholds[code] : 30;
    const double from = (low - rho * z) / spread, to = (high - rho * z) / spread;
    const double probability =
        from > 0 ? normal_below(-from) - normal_below(-to) : normal_below(to) - normal_below(from);
    if (probability < 1e-290) return {rho < 0 ? 1.0 : -1.0, 0};
    const double change =
        normal_density(to) * (rho * high - z) - normal_density(from) * (rho * low - z);
    const double score = change / (probability * spread * spread * spread);
    slope.score += score;
    slope.information += score * score;
  }
  return slope;
}

}  // namespace

Matrix polychoric(const std::vector<Item>& items, Index rows) {
  const Index p = length(items);
  Matrix result = Matrix::Identity(p, p);
  parallel_for_uneven(p * p, p * p * (20.0 * rows + 3e5), [&](Index pair, int) {
    const Index i = pair % p, j = pair / p;
    if (i < j) result(i, j) = result(j, i) = correlate(items[i], items[j], rows);
  });
  return result;
}

Matrix polyserial(const std::vector<Item>& items, const ConstMatrixRef& columns) {
  Matrix result(length(items), columns.cols());
  parallel_for_uneven(result.size(), 1e4 * result.size() * columns.rows(), [&](Index pair, int) {
    const Index i = pair % result.rows(), j = pair / result.rows();
    const auto slope_at = [&](double rho) { return serial_slope(items[i], columns.col(j), rho); };
    result(i, j) = slope_at(0).information > 0 ? maximise(slope_at) : std::nan("");
  });
  return result;
}

}  // namespace loadstone::ordinal
