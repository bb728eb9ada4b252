// The finish for rows with holes, where there is no profile likelihood: L-BFGS on the mean, the
// loadings and the uniquenesses, with the bound on the last as a constraint.
//
// Its first guess at the inverse Hessian is that of complete data. Let W = Psi^-1/2 L, T = W' W,
// P = W T^-1 W', h = diag(P), and let G be the gradient in W. Then
//
//     d mean = Sigma g,    d W = (I - P / 2 + W W' / 2) G (I + T^-1),
//
// and a relative change D of the uniquenesses, with curvature (1 - h)^2 / 2, comes with
// d W = -(I - P / 2) D W T^-1, which undoes all of it that the loadings can. Unlike EM's step, this
// one does not shrink as a uniqueness nears its bound.

#pragma once

#include "loadstone/models/factor/row_em.hpp"

namespace loadstone::factor {

// Adds to `summary`; the limit counts its earlier iterations too. `statistics` belong to
// `model`, before and after.
void climb_quasi_newton(const RowEm& em, Parameters& model, RowEm::Statistics& statistics,
                        const StoppingRule& rule, Convergence& summary,
                        const Monitor<Parameters>& monitor);

}  // namespace loadstone::factor
