#include "loadstone/emission/full_emission.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/emission/gaussian/evaluator.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::emission {
namespace {

Indices positive_entries(const Vector& values) {
  Indices indices;
  for (Index j = 0; j < values.size(); ++j) {
    if (values[j] > 0) indices.push_back(j);
  }
  return indices;
}

// Features whose variance is zero are constants. No variance given the others is left below
// `floor`.
factor::Parameters with_covariance(const Vector& mean, const Matrix& covariance,
                                   const Vector& floor) {
  const Index p = mean.size();
  const Indices varying = positive_entries(floor);
  Matrix block = covariance(varying, varying);
  Vector given_others;
  for (Vector added = floor(varying).cwiseMax(1e-12 * block.diagonal());; added *= 4) {
    const Orthogonalisation orthogonal = orthogonalise(block, 1e-13);
    given_others = orthogonal.coefficients.rowwise().squaredNorm().cwiseInverse();
    const bool is_definite = length(orthogonal.independent) == block.rows();
    if (is_definite && (given_others.array() >= 0.99 * floor(varying).array()).all()) break;
    if (!block.allFinite()) throw std::domain_error("A covariance is not finite.");
    block.diagonal() += added;
  }
  factor::Parameters component{mean, Matrix::Zero(p, p), Vector::Zero(p)};
  component.noise_variance(varying) = given_others / (2 * p);
  block.diagonal() -= component.noise_variance(varying);
  component.loadings(varying, Eigen::seqN(0, block.rows())) =
      Cholesky(block.reverse()).factor().reverse();
  return component;
}

Matrix covariance_of(const factor::Parameters& component) {
  Matrix covariance = product(component.loadings, component.loadings.transpose());
  covariance.diagonal() += component.noise_variance;
  return covariance;
}

// Of a component from with_covariance: each feature's variance given the others.
Vector unexplained_variance(const factor::Parameters& component) {
  return 2 * component.features() * component.noise_variance;
}

struct Scatter {
  Vector mean;
  Matrix squares;  // summed, about that
};

// The component must be from with_covariance.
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

}  // namespace

void FullEmission::update(const Statistics& any_statistics, const Indices& active) {
  const auto& statistics = static_cast<const GaussianStatistics&>(any_statistics);
  std::vector<Matrix> scatters(components.size());
  const auto fit_covariance = [&](const Indices& members) {
    Matrix covariance = settings->prior.pseudo_squares().asDiagonal();
    double weight = 0;
    for (Index k : members) {
      covariance += scatters[k];
      weight += statistics.components[k].weight;
    }
    covariance /= weight;
    covariance.diagonal().array() += settings->ridge;
    const factor::Parameters fitted =
        with_covariance(components[members[0]].mean, covariance, settings->prior.floor());
    for (Index k : members) {
      components[k].loadings = fitted.loadings;
      components[k].noise_variance = fitted.noise_variance;
    }
  };
  const bool shared = settings->noise == Noise::shared;
  parallel_for(length(active), setup_work(components[0]) * length(active), [&](Index c, int) {
    const Index k = active[c];
    Scatter scatter = scatter_of(components[k], statistics.components[k]);
    components[k].mean = std::move(scatter.mean);
    scatters[k] = std::move(scatter.squares);
    if (!shared && settings->noise != Noise::held) fit_covariance({k});
  });
  if (shared) fit_covariance(active);
}

std::unique_ptr<Evaluator> FullEmission::evaluator(const Table& table, const Indices& active,
                                                   Precision) const {
  return std::make_unique<GaussianEvaluator>(*this, table, active, Sums::second, Precision::full);
}

Boxed<Emission> FullEmission::copies_of(Index k, Index count) const {
  FullEmission copies;
  copies.copy_component(*this, k, count);
  return copies;
}

double FullEmission::optimism(Index k, double weight, bool on_sample) const {
  // A covariance that all share cannot be fitted to a few rows.
  return settings->noise == Noise::diagonal ? GaussianEmission::optimism(k, weight, on_sample) : 0;
}

void FullEmission::start(Index, Random&) {
  const Vector& variance = settings->variance;
  for (factor::Parameters& component : components) {
    component = with_covariance(component.mean, variance.asDiagonal(), 1e-6 * variance);
  }
}

void FullEmission::conform(Random&) {
  for (factor::Parameters& component : components) {
    component =
        with_covariance(component.mean, covariance_of(component), 1e-14 * settings->variance);
  }
}

Vector FullEmission::noise_of(Index k) const { return unexplained_variance(components[k]); }

ComponentFit FullEmission::fit_of(Index k, const factor::Statistics& statistics) const {
  const auto [mean, squares] = scatter_of(components[k], statistics);
  const Vector rounding = 1e-12 * statistics.weight * components[k].variance();
  const Vector residual = unexplained_variance(with_covariance(mean, squares, rounding));
  const Vector counts = Vector::Constant(mean.size(), statistics.weight);
  return {{{}, {}, residual, squares.diagonal(), counts}, rounding};
}

}  // namespace loadstone::emission
