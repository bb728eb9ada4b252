#include "loadstone/models/factor/em.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/tall.hpp"

namespace loadstone::factor {

CorrelationEm::Statistics CorrelationEm::accumulate(const Standardised& model) {
  const Index p = model.loadings.rows(), q = model.loadings.cols();
  const Vector precisions = model.uniquenesses.cwiseInverse();
  const Matrix weighted = precisions.asDiagonal() * model.loadings;
  const Matrix identity = Matrix::Identity(q, q);
  const Cholesky precision(identity +
                           symmetric_inner_products(model.loadings, precisions, model.loadings));
  const Matrix covariance = precision.solve_right(identity);
  Matrix regression(p, q);
  recombine(regression, weighted, covariance);

  Statistics statistics{{}, Matrix(p, q), {}};
  is_one_run&& precisions.maxCoeff() < 1e3 ? correlation.apply_next(regression, statistics.cross)
                                           : correlation.apply(regression, statistics.cross);
  statistics.second =
      covariance + symmetric_inner_products(regression, Vector::Ones(p), statistics.cross);

  const double log_determinant =
      model.uniquenesses.array().log().sum() + precision.log_determinant();
  const double trace =
      precisions.dot(correlation.diagonal()) - weighted.cwiseProduct(statistics.cross).sum();
  const double log_likelihood = -0.5 * (p * kLogTwoPi + log_determinant + trace);
  statistics.evaluation = {log_likelihood, log_likelihood, likelihood_rounding(model.uniquenesses)};
  return statistics;
}

Standardised CorrelationEm::update(const Standardised&, const Statistics& statistics) const {
  Standardised next;
  next.loadings = Cholesky(statistics.second).solve_right(statistics.cross);
  const Vector explained = next.loadings.cwiseProduct(statistics.cross).rowwise().sum();
  next.uniquenesses = (1 - explained.array()).max(min_uniqueness);
  return next;
}

}  // namespace loadstone::factor
