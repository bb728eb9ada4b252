#include "loadstone/models/factor/least_squares.hpp"

#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/ascent.hpp"
#include "loadstone/models/factor/em.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::factor {
namespace {

// The first column of a point has a lower bound.
struct Iterate {
  Matrix point;
  double value;     // minus the loss
  Matrix gradient;  // which is also a step that never loses
  Standardised model;
  double unsettled = 0;  // how far inner eigenvectors are from exact
};

class LossDescent final : Lbfgs<Iterate> {
 public:
  LossDescent(std::function<Iterate(const Matrix&)> evaluate, Vector bound)
      : evaluate_(std::move(evaluate)), bound_(std::move(bound)) {}

  Extraction run(Matrix start, CorrelationEm likelihood, const StoppingRule& rule,
                 const Monitor<Standardised>& monitor) {
    Iterate now = visit(std::move(start));
    Convergence summary;
    summary.stop = climb(now, rule.max_iterations, [&] {
      tolerance_ = rule.tolerance;
      summary.log_likelihoods.push_back(likelihood.accumulate(now.model).evaluation.log_likelihood);
      return monitor && monitor([&] { return now.model; });
    });
    return {std::move(now.model), -now.value, std::move(summary)};
  }

 private:
  Iterate visit(Matrix point) const {
    point.col(0) = point.col(0).cwiseMax(bound_);
    Iterate iterate = evaluate_(point);
    auto slope = iterate.gradient.col(0).array();
    slope = (point.col(0).array() <= bound_.array() && slope < 0).select(0.0, slope);
    return iterate;
  }

  std::optional<Line> propose(const Iterate& now) override {
    if (std::max(now.gradient.cwiseAbs().maxCoeff(), now.unsettled) < tolerance_) {
      return std::nullopt;
    }
    if (memory_.empty()) return Line{now.gradient, 1, 0};
    Matrix step = memory_.inverse_times(now.gradient);
    step.col(0) = (now.gradient.col(0).array() == 0).select(0.0, step.col(0));
    step *= std::min(1.0, 0.2 / step.cwiseAbs().maxCoeff());
    return Line{std::move(step), 0.15, 0};
  }

  std::optional<Iterate> move(const Iterate& from, const Matrix& step) override {
    return visit(from.point + step);
  }

  // The plain step cannot lose, so it is taken whatever inexact eigenvectors say of it.
  double allowance(const Iterate& from, const Iterate&) const override {
    return memory_.empty() ? kInfinity : 1e-13 * (std::abs(from.value) + from.point.rows());
  }

  void accept(const Iterate& from, Iterate& to, const Matrix&, double) override {
    if (to.unsettled == 0) memory_.learn(to.point - from.point, from.gradient - to.gradient);
  }

  std::function<Iterate(const Matrix&)> evaluate_;
  Vector bound_;
  double tolerance_ = 0;  // until the first step, which is always taken
};

}  // namespace

Extraction by_least_squares(Correlation& correlation, const Standardised& start,
                            double min_uniqueness, const StoppingRule& rule,
                            const Monitor<Standardised>& monitor) {
  const Index p = correlation.size(), q = start.loadings.cols();
  const Vector ones = Vector::Ones(p);
  Correlation reduced = correlation;
  Spectrum spectrum(reduced, spectrum_width(q) + 4, Random(0));
  spectrum.move_to(ones);
  Vector excess = Vector::Zero(p);  // the multipliers
  const auto evaluate = [&](const Matrix& psi) {
    reduced.reduce_diagonal(psi);
    spectrum.rebase(reduced);
    double unsettled = 0;
    // On a stored matrix, products are cheap enough to settle the eigenvectors at every point.
    for (int step = 0; !spectrum.is_whole() && step < (reduced.is_stored() ? 50 : 2); ++step) {
      spectrum.move_to(ones);
      double residual = 0;
      for (Index k = 0; k < q; ++k)
        residual += spectrum.squared_residual(k) / std::max(spectrum.values()[k], 1.0);
      unsettled = std::sqrt(residual / p);
      if (unsettled > 0.01 * rule.tolerance) continue;
      unsettled = 0;
      break;
    }
    const Vector values = spectrum.values().head(q).cwiseMax(0.0);
    const Matrix loadings = spectrum.vectors().leftCols(q) * values.cwiseSqrt().asDiagonal();
    return Iterate{psi,
                   (values.squaredNorm() - (ones - psi).squaredNorm()) / 2,
                   ones - psi - loadings.rowwise().squaredNorm(),
                   {loadings, (psi - excess).cwiseMax(min_uniqueness)},
                   unsettled};
  };
  Extraction result{start, 0, {}};
  std::vector<double>& history = result.summary.log_likelihoods;
  for (Vector psi = start.uniquenesses;;) {
    const StoppingRule left{rule.tolerance, rule.max_iterations - length(history)};
    Extraction round = LossDescent(evaluate, excess.array() + min_uniqueness)
                           .run(psi, {correlation, min_uniqueness}, left, monitor);
    history.insert(history.end(), round.summary.log_likelihoods.begin(),
                   round.summary.log_likelihoods.end());
    result.summary.stop = round.summary.stop;
    result.model = std::move(round.model);
    psi = result.model.uniquenesses + excess;
    const Vector unexplained = ones - result.model.loadings.rowwise().squaredNorm();
    result.loss = round.loss - (unexplained - psi).squaredNorm() / 2;  // off the diagonal
    const Vector next = (excess.array() + min_uniqueness - unexplained.array()).max(0.0);
    if (result.summary.stop != Stop::converged ||
        (next - excess).cwiseAbs().maxCoeff() < rule.tolerance)
      return result;
    if (length(history) >= rule.max_iterations) {
      result.summary.stop = Stop::iteration_limit;
      return result;
    }
    psi += next - excess;
    excess = next;
  }
}

Extraction by_decomposition(Correlation& correlation, const Standardised& start,
                            double min_uniqueness, const StoppingRule& rule,
                            const Monitor<Standardised>& monitor) {
  const Index p = correlation.size(), q = start.loadings.cols();
  // With R = H H', the covariance is H (H' B B' H)^-1/2 H' B, and H may have few columns.
  const Eigensystem whole = eigensystem(correlation.matrix());
  const Index rank = (whole.values.array() > 1e-12 * whole.values[0]).count();
  const Matrix half =
      whole.vectors.leftCols(rank) * whole.values.head(rank).cwiseSqrt().asDiagonal();
  const auto evaluate = [&](const Matrix& point) {
    const Matrix loadings = point.rightCols(q), unique = point.col(0).asDiagonal() * half;
    const Matrix common = inner_products(loadings, half);
    const Eigensystem inner =
        eigensystem(inner_products(common, common) + inner_products(unique, unique));
    const Vector roots = inner.values.cwiseMax(1e-16 * inner.values[0]).cwiseSqrt();
    const Matrix side =
        product(half, inner.vectors) * roots.cwiseSqrt().cwiseInverse().asDiagonal();
    Matrix next(p, q + 1);
    next << side.rowwise().squaredNorm().cwiseProduct(point.col(0)),
        product(side, inner_products(side, loadings));
    return Iterate{point,
                   roots.sum() - point.squaredNorm() / 2,
                   next - point,
                   {loadings, point.col(0).cwiseAbs2()}};
  };
  // The step is slow to lift a uniqueness that starts near zero.
  Matrix point(p, q + 1);
  point << start.uniquenesses.cwiseMax(0.01).cwiseSqrt(), start.loadings;
  return LossDescent(evaluate, Vector::Constant(p, std::sqrt(min_uniqueness)))
      .run(point, {correlation, min_uniqueness}, rule, monitor);
}

}  // namespace loadstone::factor
