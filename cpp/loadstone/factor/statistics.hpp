// EM for one factor model, from weighted rows.
//
// Let d = x - mean, let g be the whitened factors, and z = (1, g). A row counts with weight r, and
// enters sums of squares with weight w, which differs from r only under heavy tails. The M-step
// regresses d on z:
//
//     coefficients = sum(w d E[z]') sum(w E[z z'])^-1.
//
// It also estimates the mean and covariance of g as if they were free, and folds them into the mean
// and the loadings. That is parameter-expanded EM: as monotone as EM, and several times quicker.

#pragma once

#include "loadstone/factor/posterior.hpp"

namespace loadstone::factor {

struct Statistics {
  struct Scratch {
    Matrix deviations, factors, weighted;
  };

  // Adds the rows of positive weight r. `offset` is the mean, less the centre of the rows.
  void add(const RowLanes& rows, const Vector& offset, const Inference& inference, const Lane& r,
           const Lane& w, Scratch& scratch);
  void operator+=(const Statistics& other);

  double weight = 0;  // sum(r). While it is zero, the rest are empty.
  Matrix cross;       // sum(w d E[z]')
  Matrix second;      // sum(w E[z z'])
  Vector squares;     // sum(w d^2)
};

// The M-step, but for the noise, which callers may pool or shrink.
struct Regression {
  Vector mean;
  Matrix loadings;
  Vector residual;  // for each feature, the sum of squares that the factors leave
  Vector scatter;   // and that the mean alone leaves
  Vector counts;    // and sum(r)
};

Regression regress(const Parameters& parameters, const Statistics& statistics);

}  // namespace loadstone::factor
