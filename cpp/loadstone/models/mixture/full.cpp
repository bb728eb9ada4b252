#include "loadstone/models/mixture/full.hpp"

#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::mixture {
namespace {

Indices positive_entries(const Vector& values) {
  Indices indices;
  for (Index j = 0; j < values.size(); ++j) {
    if (values[j] > 0) indices.push_back(j);
  }
  return indices;
}

}  // namespace

factor::Parameters with_covariance(const Vector& mean, const Matrix& covariance,
                                   const Vector& floor) {
  const Index p = mean.size();
  const Indices varying = positive_entries(floor);
  Matrix own = covariance(varying, varying);
  Vector given_others;
  for (Vector added = floor(varying).cwiseMax(1e-12 * own.diagonal());; added *= 4) {
    const Orthogonalisation orthogonal = orthogonalise(own, 1e-13);
    given_others = orthogonal.coefficients.rowwise().squaredNorm().cwiseInverse();
    const bool is_definite = length(orthogonal.independent) == own.rows();
    if (is_definite && (given_others.array() >= 0.99 * floor(varying).array()).all()) break;
    if (!own.allFinite()) throw std::domain_error("A covariance is not finite.");
    own.diagonal() += added;
  }
  factor::Parameters component{mean, Matrix::Zero(p, p), Vector::Zero(p)};
  component.noise_variance(varying) = given_others / (2 * p);
  own.diagonal() -= component.noise_variance(varying);
  component.loadings(varying, Eigen::seqN(0, own.rows())) =
      Cholesky(own.reverse()).factor().reverse();
  return component;
}

Matrix covariance_of(const factor::Parameters& component) {
  Matrix covariance = product(component.loadings, component.loadings.transpose());
  covariance.diagonal() += component.noise_variance;
  return covariance;
}

Vector unexplained_variance(const factor::Parameters& component) {
  return 2 * component.features() * component.noise_variance;
}

Scatter scatter_of(const factor::Parameters& component, const factor::Statistics& statistics) {
  const Index p = component.features();
  const Indices varying = positive_entries(component.noise_variance);
  const Index q = length(varying);
  // M = Psi L'^-1 C, for A = C C'.
  const Vector roots = component.noise_variance(varying).cwiseSqrt();
  const Matrix scaled =
      roots.cwiseInverse().asDiagonal() * component.loadings(varying, Eigen::seqN(0, q));
  const Matrix solved =
      product(inverse_of_upper(scaled).transpose(),
              Cholesky(Matrix::Identity(q, q) + inner_products(scaled, scaled)).factor());
  Matrix map = Matrix::Zero(p, q);
  map(varying, Eigen::all) = roots.asDiagonal() * solved;

  const double weight = statistics.weight;
  const Vector mean = statistics.second.row(0).segment(1, q) / weight;
  Matrix second = statistics.second.block(1, 1, q, q).selfadjointView<Eigen::Upper>();
  second -= weight * mean * mean.transpose();
  second.diagonal().array() -= weight;
  const Matrix squares = product(product(map, second), map.transpose());
  return {component.mean + map * mean, 0.5 * (squares + squares.transpose())};
}

}  // namespace loadstone::mixture
