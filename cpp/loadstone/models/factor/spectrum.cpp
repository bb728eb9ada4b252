#include "loadstone/models/factor/spectrum.hpp"

#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {
namespace {

// Strong factors are found before this step. Only weak ones repay the previous move's memory.
constexpr Index kFirstStepWithMomentum = 7;
constexpr double kNewDirection = 1e-12;

}  // namespace

Spectrum::Spectrum(Correlation& correlation, Index width, Random random)
    : correlation_(&correlation),
      width_(width),
      whole_(solves_whole(correlation.size(), width)),
      random_(random) {}

void Spectrum::widen(Index width) {
  width_ = std::max(width_, width);
  whole_ = solves_whole(correlation_->size(), width_);
}

void Spectrum::rebase(Correlation& correlation) {
  correlation_ = &correlation;
  error_ = 0;
  if (whole_) return move_to(Vector(uniquenesses_));
  steps_ = 0;
  kept_ = used_ = values_.size();
  correlation.round_for_product(basis_.leftCols(kept_));
  correlation.apply(basis_.leftCols(kept_), images_.leftCols(kept_));
  proposed_uniquenesses_ = uniquenesses_;
  solve_in_basis(uniquenesses_);
  accept();
}

void Spectrum::refine() {
  correlation_->refine();
  rebase(*correlation_);
}

const Vector& Spectrum::propose(const Vector& uniquenesses) {
  check_interrupt();
  proposed_uniquenesses_ = uniquenesses;
  if (whole_) {
    const Vector scale = uniquenesses.cwiseSqrt().cwiseInverse();
    proposed_ = eigensystem(scale.asDiagonal() * correlation_->matrix() * scale.asDiagonal());
  } else {
    extend_basis(uniquenesses);
    solve_in_basis(uniquenesses);
  }
  return proposed_.values;
}

void Spectrum::extend_basis(const Vector& uniquenesses) {
  const Index p = uniquenesses.size(), solved = values_.size();
  if (basis_.cols() < kept_ + width_) {
    const Index columns = std::max(kept_, width_) + width_;
    basis_.conservativeResize(p, columns);
    images_.conservativeResize(p, columns);
  }
  const Vector precisions = uniquenesses.cwiseInverse();
  const Index known = std::min(width_, solved);
  parallel_for(known, kReadWork * p * known, [&](Index k, int) {
    basis_.col(kept_ + k) = images_.col(k).cwiseProduct(precisions) - values_[k] * basis_.col(k);
  });
  const Index suggested = suggested_.cols();
  if (suggested > 0) basis_.leftCols(suggested) = precisions.asDiagonal() * suggested_;
  suggested_ = Matrix();
  const Vector roots = known < width_ ? precisions.cwiseSqrt() : Vector();
  for (Index k = known + suggested; k < width_; ++k) {
    for (Index j = 0; j < p; ++j) basis_(j, kept_ + k) = (random_.uniform() - 0.5) * roots[j];
  }

  // Orthogonalising before the product, not after, keeps the images as exact as the vectors.
  const auto all = basis_.leftCols(kept_ + width_);
  Orthogonalisation orthogonal =
      orthogonalise(symmetric_inner_products(all, uniquenesses, all), kNewDirection);
  Indices& fresh = orthogonal.independent;
  fresh.erase(fresh.begin(), std::lower_bound(fresh.begin(), fresh.end(), kept_));
  used_ = kept_ + length(fresh);
  if (fresh.empty()) return;
  recombine(basis_.middleCols(kept_, length(fresh)), all, orthogonal.basis());
  correlation_->round_for_product(basis_.middleCols(kept_, length(fresh)));
  correlation_->apply(basis_.middleCols(kept_, length(fresh)),
                      images_.middleCols(kept_, length(fresh)));
}

void Spectrum::solve_in_basis(const Vector& uniquenesses) {
  const auto basis = basis_.leftCols(used_);
  orthonormaliser_ =
      orthogonalise(symmetric_inner_products(basis, uniquenesses, basis), kNewDirection).basis();
  const Matrix projected =
      symmetric_inner_products(basis, Vector::Ones(basis.rows()), images_.leftCols(used_));
  Matrix halfway(used_, orthonormaliser_.cols());
  recombine(halfway, projected, orthonormaliser_);
  // Only the previous move needs the other vectors.
  proposed_ = eigensystem(symmetric_inner_products(orthonormaliser_, Vector::Ones(used_), halfway),
                          steps_ + 1 < kFirstStepWithMomentum ? width_ : used_);
}

void Spectrum::accept() {
  uniquenesses_.swap(proposed_uniquenesses_);
  error_ = std::max(error_, correlation_->error());
  if (whole_) {
    const Vector roots = uniquenesses_.cwiseSqrt();
    values_ = proposed_.values;
    basis_ = roots.cwiseInverse().asDiagonal() * proposed_.vectors;
    images_ = roots.asDiagonal() * proposed_.vectors * values_.asDiagonal();
    return;
  }
  const Index size = proposed_.values.size(), solved = std::min(width_, size);
  Matrix chosen = proposed_.vectors.leftCols(solved);
  if (++steps_ >= kFirstStepWithMomentum && size > solved) {
    // The part of the old solutions that the new ones leave out. They are the first coordinates.
    const auto rest = proposed_.vectors.rightCols(size - solved);
    const Matrix left_out = rest.topRows(std::min(values_.size(), size)).transpose();
    const Matrix move =
        product(left_out, orthogonalise(inner_products(left_out, left_out), 1e-10).basis());
    chosen.conservativeResize(size, solved + move.cols());
    chosen.rightCols(move.cols()) = product(rest, move);
  }
  const Matrix coefficients = product(orthonormaliser_, chosen);
  kept_ = coefficients.cols();
  recombine(basis_.leftCols(kept_), basis_.leftCols(used_), coefficients);
  recombine(images_.leftCols(kept_), images_.leftCols(used_), coefficients);
  values_ = proposed_.values.head(solved);
}

double Spectrum::squared_residual(Index k) const {
  if (whole_) return 0;
  const auto psi = uniquenesses_.array();
  return ((images_.col(k).array() - values_[k] * psi * basis_.col(k).array()).square() / psi).sum();
}

}  // namespace loadstone::factor
