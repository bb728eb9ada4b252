// A penalty for standardised columns that have too few observed cells for q factors.
//
// The regression of a column's m cells on the factors uses up q + 1 degrees of freedom. With m near
// q, maximum likelihood therefore gives loadings that are too large and almost no noise. So each
// such column adds this to the log-likelihood, for its loadings l and its uniqueness psi:
//
//     w/2 (-|l|^2 / tau  -  nu log(1 + m tau / psi)  +  mu log psi  -  c / psi).
//
// The first term is a normal prior on the loadings. The next two give back the degrees of freedom
// that the loadings and the mean use. A regression with d of them has a squared error on new rows
// of about RSS m / (m - d)^2, which is RSS / (m - d (2 - d / m)); nu and mu follow that, so psi
// covers the error of the loadings too, and intervals keep their width. The last term keeps psi
// from zero.
//
// The strength w is 1 up to half of `enough` cells, and falls in a line to 0 at `enough`. That is
// 6 (q + 1), or three quarters of the rows if those are fewer: a nearly complete column is treated
// as a complete one. Every other column has no penalty at all.
//
// If such columns far outnumber the rows, the penalty outweighs the factors' own prior. Its maximum
// then has tiny loadings and huge factors, so that every communality is many times too low. There
// each step rescales the factors to unit variance, and the fit is a fixed point of those steps.

#pragma once

#include "loadstone/emission/factor/regression.hpp"

namespace loadstone::factor {

class Shrinkage {
 public:
  // `shares` of the n rows show each column. If it is empty, no column is shrunk.
  Shrinkage(const Vector& shares, double n, Index factors);

  bool empty() const { return columns_.empty(); }
  bool outweighs_rows() const { return outweighs_rows_; }
  double penalty(const Parameters& model) const;
  void add_gradient(const Parameters& model, Parameters& gradient) const;
  // For each column, the number of cells that the prior on its loadings is worth.
  Vector ridges(const Vector& uniquenesses) const;
  // Makes residual / counts the uniqueness that raises the penalised likelihood.
  void add_pseudo_cells(const Parameters& model, Regression& regression) const;

 private:
  struct Column {
    Index position;
    double precision;  // w / tau
    double spread;     // m tau
    double nu, mu, c;  // each times w
  };

  std::vector<Column> columns_;
  bool outweighs_rows_ = false;
};

}  // namespace loadstone::factor
