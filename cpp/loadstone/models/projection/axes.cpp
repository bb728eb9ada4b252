#include "loadstone/models/projection/axes.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/models/factor/ascent.hpp"

namespace loadstone::projection {
namespace {

// A filter may stretch one vector this many times more than another.
constexpr double kMostStretch = 1e5;
constexpr double kHighestDegree = 16;

class BlockIteration {
 public:
  BlockIteration(Correlation& covariance, Index count, Random random)
      : count_(count),
        size_(covariance.size()),
        spectrum_(covariance, std::min(factor::spectrum_width(count), size_), random) {}

  void step(Index /*converged*/, double /*shrinkage*/) {
    if (++steps_ == 10) spectrum_.widen(factor::spectrum_width(count_) + 6);
    spectrum_.move_to(Vector::Ones(size_));
  }
  void refine() { spectrum_.refine(); }
  const Vector& values() const { return spectrum_.values(); }
  auto vectors() const { return spectrum_.vectors(); }
  double residual(Index k) const { return std::sqrt(spectrum_.squared_residual(k)); }

 private:
  Index count_, size_, steps_ = 0;
  factor::Spectrum spectrum_;
};

class FilteredIteration {
 public:
  static Index width_for(Index count) { return 8 * divide_up(count + count / 4 + 6, 8); }

  FilteredIteration(Correlation& covariance, Index count, Random random)
      : covariance_(covariance), count_(count), random_(random) {}

  // The first `converged` vectors stay. The others' residuals should shrink by `shrinkage`.
  void step(Index converged, double shrinkage) {
    if (values_.size() == 0) {
      vectors_ = random_vectors(width_for(count_));
    } else {
      filter(converged, shrinkage);
    }
    solve(converged);
  }
  void refine() {
    covariance_.refine();
    solve(0);
  }
  const Vector& values() const { return values_; }
  const Matrix& vectors() const { return vectors_; }
  double residual(Index k) const { return (images_.col(k) - values_[k] * vectors_.col(k)).norm(); }

 private:
  Matrix random_vectors(Index count) {
    return Matrix::NullaryExpr(covariance_.size(), count, [&] { return random_.uniform() - 0.5; });
  }

  void project_out(Index converged, MatrixRef others) const {
    if (converged == 0) return;
    const auto known = vectors_.leftCols(converged);
    const Matrix overlaps = -weighted_inner_products(known, Vector::Ones(known.rows()), others);
    for_each_strip(known.rows(), 2.0 * overlaps.size(), [&](Range rows) {
      add_product(others.middleRows(rows.first, rows.size), known.middleRows(rows.first, rows.size),
                  overlaps);
    });
  }

  // The polynomial is within 1 of zero up to the lowest value, and grows by `growth` a degree
  // above.
  void filter(Index converged, double shrinkage) {
    const Index count = values_.size() - converged;
    const double half = 0.5 * std::max(values_[values_.size() - 1], 1e-14 * values_[0]);
    const auto growth = [&](double value) { return std::acosh(std::max(value / half - 1, 1.001)); };
    const double safe = std::log(kMostStretch) / growth(values_[converged]);
    const double wanted = 1 + std::log(2 * shrinkage) / growth(values_[count_ - 1]);
    const auto degree = static_cast<Index>(std::min({safe, wanted, kHighestDegree}));
    const auto values = values_.tail(count).array();
    const Eigen::ArrayXd places = values / half - 1;
    const Matrix residuals =
        (images_.rightCols(count) - vectors_.rightCols(count) * values.matrix().asDiagonal()) /
        half;
    const bool is_rough = half > 1e-4 * values_[0];
    if (is_rough) covariance_.prepare_rough_products();
    // A filtered vector is a multiple of itself, plus a change that comes from its residual. Only
    // the change is multiplied, so the error of floats shrinks with the residual.
    Eigen::ArrayXd multiples = places, earlier_multiples = Eigen::ArrayXd::Ones(count);
    Matrix changes = residuals, earlier = Matrix::Zero(changes.rows(), count), images = earlier;
    for (Index reached = 1; reached < degree; ++reached) {
      project_out(converged, changes);
      if (is_rough && covariance_.has_rough_products()) {
        images.setZero();
        covariance_.add_rough_product(changes, images);
      } else {
        covariance_.apply(changes, images);
      }
      earlier =
          2 * (images / half - changes + residuals * multiples.matrix().asDiagonal()) - earlier;
      earlier.swap(changes);
      earlier_multiples = 2 * places * multiples - earlier_multiples;
      earlier_multiples.swap(multiples);
    }
    vectors_.rightCols(count) =
        vectors_.rightCols(count) * multiples.matrix().asDiagonal() + changes;
  }

  // Makes the others orthonormal, and finds the best combinations of them.
  void solve(Index converged) {
    const Index p = vectors_.rows(), count = vectors_.cols() - converged;
    const Vector ones = Vector::Ones(p);
    auto others = vectors_.rightCols(count);
    // A second round removes the rounding of the first. Vectors that were lost begin anew.
    for (int round = 0; round < 2; ++round) {
      project_out(converged, others);
      const Matrix basis =
          orthogonalise(symmetric_inner_products(others, ones, others), 1e-13).basis();
      recombine(others.leftCols(basis.cols()), others, basis);
      if (basis.cols() == count) continue;
      others.rightCols(count - basis.cols()) = random_vectors(count - basis.cols());
      round = -1;
    }
    images_.conservativeResize(p, vectors_.cols());
    values_.conservativeResize(vectors_.cols());
    auto images = images_.rightCols(count);
    covariance_.apply(others, images);
    const Eigensystem within = eigensystem(symmetric_inner_products(others, ones, images));
    recombine(others, others, within.vectors);
    recombine(images, images, within.vectors);
    values_.tail(count) = within.values;
  }

  Correlation& covariance_;
  Index count_;
  Random random_;
  Vector values_;
  Matrix vectors_, images_;
};

template <class Iteration>
Axes iterate(Correlation& covariance, Index count, const StoppingRule& rule, Random random,
             const Monitor<Axes>& monitor) {
  Iteration iteration(covariance, count, random);
  Axes axes{{}, {}, Stop::iteration_limit, 0};
  const auto present = [&] {
    return Axes{iteration.values().head(count).cwiseMax(0.0), iteration.vectors().leftCols(count),
                axes.stop, axes.iterations};
  };
  Index converged = 0;
  double shrinkage = 1;
  while (axes.stop == Stop::iteration_limit && axes.iterations < rule.max_iterations) {
    check_interrupt();
    ++axes.iterations;
    iteration.step(converged, shrinkage);
    const Vector& values = iteration.values();
    if (values.size() < count) continue;
    const auto allowed = [&](Index k) { return rule.tolerance * values[k] + 1e-13 * values[0]; };
    // Early values are too low to judge by.
    const bool is_settled =
        axes.iterations > 4 || iteration.residual(count - 1) < 0.1 * values[count - 1];
    if (is_settled && covariance.error() * std::sqrt(covariance.size()) > allowed(count - 1)) {
      iteration.refine();
    }
    converged = shrinkage = 0;
    for (Index k = 0; k < count; ++k) {
      const double residual = iteration.residual(k);
      shrinkage = std::max(shrinkage, residual / std::max(allowed(k), 1e-300));
      // What is left of a vector's error shows in the residuals of all that come after it.
      converged += converged == k && residual < 0.1 * allowed(count - 1);
    }
    if (shrinkage <= 1) axes.stop = Stop::converged;
    if (monitor && monitor(present)) axes.stop = Stop::requested;
  }
  return present();
}

}  // namespace

Axes principal_axes(Correlation& covariance, Index count, const StoppingRule& rule, Random random,
                    const Monitor<Axes>& monitor) {
  const Stage stage = Stage::unless_in_one("finding principal axes");
  const bool filters =
      covariance.is_stored() && 3 * FilteredIteration::width_for(count) <= covariance.size();
  return (filters ? iterate<FilteredIteration> : iterate<BlockIteration>)(covariance, count, rule,
                                                                          random, monitor);
}

}  // namespace loadstone::projection
