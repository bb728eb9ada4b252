// The factors given a row, and the row's density, for a vector's worth of rows at a time.
//
// With u = Psi^-1/2 (x - mean), W = Psi^-1/2 L and A = I + W' W = C C', let V = W C'^-1, and call
// g = C' f the whitened factors. Then
//
//     g | x ~ N(V' u, I),
//     (x - mean)' Sigma^-1 (x - mean) = |u|^2 - |V' u|^2,    det Sigma = det Psi det A.
//
// One sweep over the features forms u, |u|^2 and V' u in registers: q + 2 fused operations a cell.
// The mean is subtracted before anything is squared, so distant means cost no digits.
//
// In a row with holes, u is zero where x is missing, and the precision of g is no longer I but
//
//     P = I - sum over missing j of V_j V_j'  =  C^-1 C'^-1 + sum over observed j of V_j V_j'.
//
// The shorter sum is used, or the second where the first would cancel. A row with the pattern of
// the row before it copies its P. All rows' P are then factorised at once, across the lanes.
//
// A sparse row's sums are those of the background, corrected for each stored cell.
//
// Complete rows can be swept in floats, two features to a lane. The difference of the two squares
// then loses as many digits as the features' variances exceed their noise. With a full covariance
// that is too many, so its distance is taken as |T' (x - mean)|^2, where T' Sigma T = I.

#pragma once

#include <mutex>

#include "loadstone/data/row_lanes.hpp"
#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::factor {

// What the posterior says of each row. Unused lanes hold finite numbers that mean nothing.
struct Inference {
  Lane log_density() const { return -0.5 * (features * kLogTwoPi + log_determinant + distance); }
  // The packed covariance of g.
  void whitened_covariance(Lanes& covariance) const;

  Lane distance = Lane::Zero();  // squared, Mahalanobis
  Lane features;                 // that count in the density
  Lane log_determinant;          // of their covariance
  Lanes whitened;                // E[g | x]
  bool has_holes = false;
  Lanes precision_factor;  // of P, if the rows have holes
};

// Reads a sparse table in proportion to its stored cells, as far as that leaves these models'
// distances their digits. Their means are those of rows that were read plus `centre`.
void spare_zeros(Reading& reading, const Vector& centre, const Parameters* models, Index count);

class Posterior {
 public:
  // For rows that were read less `centre`.
  Posterior(const Parameters& parameters, const Vector& centre);

  // Makes ready for rows that were read as pairs of floats, if that leaves about five digits, and
  // returns whether it does. `parameters` are those of the constructor.
  bool prepare_floats(const Parameters& parameters);
  // The same if floats leave a log density within a few tenths. If they do not, `infer` takes the
  // rows' doubles.
  void prepare_rough_floats(const Parameters& parameters);
  // Whether such rows get their factors, and not only their density.
  bool floats_give_factors() const { return !floats_.are_whitened_cells; }

  // Asks for the memory that `infer` will use, where many components take turns.
  void prefetch(const RowLanes& rows, const Inference& inference) const;
  void infer(const RowLanes& rows, Inference& inference) const;
  // E[f | x], into the first q columns.
  void factor_means(const Inference& inference, MatrixRef means) const;
  // Cov[f | x] of a complete row.
  Matrix factor_covariance() const;
  // Cov[f | x] of each row, as q q columns.
  Matrix factor_covariances(const Inference& inference) const;

  // f = whitener g
  const Matrix& whitener() const { return whitener_; }
  // E[g | x] = regression' (x - mean), for a complete row.
  Matrix regression() const { return coefficients_.bottomRows(whitener_.rows()).transpose(); }
  double log_determinant() const { return log_determinant_; }

 private:
  void keep_floats(const Matrix& columns);
  void sweep_entries(const RowLanes& rows, Inference& inference) const;
  void prepare_for_holes() const;
  void form_precisions(const RowLanes& rows, const Lane& from_observed, Inference& inference) const;
  void condition_on_patterns(const RowLanes& rows, Inference& inference) const;

  // For each feature a column: 1 / sqrt(psi), centre - mean, and its row of Psi^-1/2 V.
  Matrix coefficients_;
  // The features past reach_[k] have no part in factors 0 to k. That halves a triangular sweep.
  Indices reach_;
  struct {
    MatrixOf<float> coefficients;  // for each pair of features
    Indices reach;
    bool are_whitened_cells = false;  // the coefficients hold T
  } floats_;
  Matrix whitener_;  // C'^-1
  Vector log_noise_;
  double log_determinant_;
  double features_;  // that vary

  mutable std::once_flag prepared_;
  mutable Matrix directions_;        // V', padded with zeros to whole register tiles
  mutable Matrix prior_precision_;   // of g
  mutable Eigen::Array2Xd tallies_;  // for each feature: 1 and log psi, or zeros if it is constant

  mutable std::once_flag prepared_for_entries_;
  mutable Matrix regression_;  // transposed, and padded
  mutable Vector background_whitened_;
  mutable double background_distance_ = 0;
};

}  // namespace loadstone::factor
