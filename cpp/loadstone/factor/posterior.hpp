// The factors given a row, and the row's density, for a vector's worth of rows at a time.
//
// With u = Psi^-1/2 (x - mean), W = Psi^-1/2 L and A = I + W' W = C C', let V = W C'^-1. Then
//
//     f | x ~ N(C'^-1 V' u, A^-1),
//     (x - mean)' Sigma^-1 (x - mean) = |u|^2 - |V' u|^2,    det Sigma = det Psi det A.
//
// One sweep over the features forms u, |u|^2 and V' u in registers: q + 2 fused operations a cell.
// The mean is subtracted before anything is squared, so distant means cost no digits.

#pragma once

#include "loadstone/data/table.hpp"
#include "loadstone/factor/parameters.hpp"

namespace loadstone::factor {

constexpr Index kLanes = 24;
// A number, or several, for each of kLanes rows.
using Lane = Eigen::Array<double, kLanes, 1>;
using Lanes = Eigen::Matrix<double, kLanes, Eigen::Dynamic>;

// Up to kLanes rows of a table, less a centre. Unused lanes hold zeros.
struct RowLanes {
  void read(const Table& table, Rows rows, const Standardiser& standardiser);
  // Also fills `by_row`.
  void read_both_ways(const Table& table, Rows rows, const Standardiser& standardiser);
  // Throws NotFinite if any row's result is not finite, and blames the largest cell.
  void require_finite(const Lane& results) const;

  Lanes cells;    // kLanes x p
  Matrix by_row;  // p x kLanes
  Index size = 0;
};

// What the posterior says of each row. Unused lanes hold finite numbers that mean nothing.
struct Inference {
  Lane log_density() const { return -0.5 * (features * kLogTwoPi + log_determinant + distance); }

  Lane distance = Lane::Zero();  // squared, Mahalanobis
  Lane features;                 // that count in the density
  Lane log_determinant;          // of their covariance
  Lanes whitened;                // the mean of C' f, whose covariance is I
};

class Posterior {
 public:
  // For rows that were read less `centre`.
  Posterior(const Parameters& parameters, const Vector& centre);

  void infer(const RowLanes& rows, Inference& inference) const;
  // E[f | x], into the first q columns.
  void factor_means(const Inference& inference, MatrixRef means) const;
  Matrix factor_covariance() const;

 private:
  Matrix coefficients_;  // for each feature a column: 1 / sqrt(psi), the offset of u, and V's row
  Vector offsets_;       // V' times the offset of u
  Matrix whitener_;      // C'^-1
  double log_determinant_;
  double features_;  // that vary
};

}  // namespace loadstone::factor
