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
  double loss;
  Matrix step;
  Standardised model;
  double unsettled = 0;  // how far inner eigenvectors are from exact
};

Extraction descend(const std::function<Iterate(const Matrix&)>& evaluate, Matrix start,
                   const Vector& bound, CorrelationEm likelihood, const StoppingRule& rule,
                   const Monitor<Standardised>& monitor) {
  const auto visit = [&](Matrix point) {
    check_interrupt();
    point.col(0) = point.col(0).cwiseMax(bound);
    Iterate iterate = evaluate(point);
    auto step = iterate.step.col(0).array();
    step = (point.col(0).array() <= bound.array() && step < 0).select(0.0, step);
    return iterate;
  };
  Iterate now = visit(std::move(start));
  Lbfgs curvature;
  Convergence convergence;
  while (length(convergence.log_likelihoods) < rule.max_iterations) {
    std::optional<Iterate> next;
    if (!curvature.empty()) {
      Matrix direction = curvature.inverse_times(now.step, [](const Matrix& x) { return x; });
      direction.col(0) = (now.step.col(0).array() == 0).select(0.0, direction.col(0));
      direction *= std::min(1.0, 0.2 / direction.cwiseAbs().maxCoeff());
      for (int attempt = 0; attempt < 3 && !next; ++attempt, direction /= 4) {
        next = visit(now.point + direction);
        if (!(next->loss <= now.loss + 1e-13 * (std::abs(now.loss) + now.point.rows())))
          next.reset();
      }
    }
    if (!next) {
      curvature.clear();
      next = visit(now.point + now.step);
    }
    if (next->unsettled == 0) curvature.learn(next->point - now.point, now.step - next->step);
    now = std::move(*next);
    convergence.log_likelihoods.push_back(
        likelihood.accumulate(now.model).evaluation.log_likelihood);
    if (monitor && monitor([&] { return now.model; })) {
      convergence.stop = Stop::requested;
      break;
    }
    if (std::max(now.step.cwiseAbs().maxCoeff(), now.unsettled) < rule.tolerance) {
      convergence.stop = Stop::converged;
      break;
    }
  }
  return {std::move(now.model), now.loss, std::move(convergence)};
}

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
                   ((ones - psi).squaredNorm() - values.squaredNorm()) / 2,
                   ones - psi - loadings.rowwise().squaredNorm(),
                   {loadings, (psi - excess).cwiseMax(min_uniqueness)},
                   unsettled};
  };
  Extraction result{start, 0, {}};
  std::vector<double>& history = result.convergence.log_likelihoods;
  for (Vector psi = start.uniquenesses;;) {
    const StoppingRule left{rule.tolerance, rule.max_iterations - length(history)};
    Extraction round = descend(evaluate, psi, excess.array() + min_uniqueness,
                               {correlation, min_uniqueness}, left, monitor);
    history.insert(history.end(), round.convergence.log_likelihoods.begin(),
                   round.convergence.log_likelihoods.end());
    result.convergence.stop = round.convergence.stop;
    result.model = std::move(round.model);
    psi = result.model.uniquenesses + excess;
    const Vector unexplained = ones - result.model.loadings.rowwise().squaredNorm();
    result.loss = round.loss - (unexplained - psi).squaredNorm() / 2;  // off the diagonal
    const Vector next = (excess.array() + min_uniqueness - unexplained.array()).max(0.0);
    if (result.convergence.stop != Stop::converged ||
        (next - excess).cwiseAbs().maxCoeff() < rule.tolerance)
      return result;
    if (length(history) >= rule.max_iterations) {
      result.convergence.stop = Stop::iteration_limit;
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
                   point.squaredNorm() / 2 - roots.sum(),
                   next - point,
                   {loadings, point.col(0).cwiseAbs2()}};
  };
  // The step is slow to lift a uniqueness that starts near zero.
  Matrix point(p, q + 1);
  point << start.uniquenesses.cwiseMax(0.01).cwiseSqrt(), start.loadings;
  return descend(evaluate, point, Vector::Constant(p, std::sqrt(min_uniqueness)),
                 {correlation, min_uniqueness}, rule, monitor);
}

}  // namespace loadstone::factor
