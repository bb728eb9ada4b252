// Independent components: the mix of whitened rows whose parts are least like Gaussians.
//
// FastICA iterates W <- E[z tanh(y)'] - W diag(E[tanh'(y)]) for y = W' z, and orthogonalises.
// Maximum likelihood goes on from there with W free. It takes -log p(y) to be log cosh y for a
// source with heavy tails, and y^2 / 2 - log cosh y for one with light tails, and takes L-BFGS
// steps W (I + E) from the Hessian that independent sources would have, which couples only E[i, j]
// with E[j, i].

#pragma once

#include "loadstone/data/source.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::projection {

struct Unmixing {
  Matrix matrix;  // W
  Vector tails;   // E[tanh'(y)] - E[y tanh y] at unit variance: positive if heavy, 0 if Gaussian
  Stop stop;
  Index iterations;
};

// z = whitening' (x - centre). FastICA has converged when no axis turns by more than an angle whose
// 1 - cos is the tolerance, and the likelihood when no relative gradient exceeds it.
Unmixing fit_ica(const Source& source, const Vector& centre, const Matrix& whitening,
                 bool by_likelihood, const StoppingRule& rule, Random random,
                 const Monitor<Unmixing>& monitor = {});

}  // namespace loadstone::projection
