// Fits both models to rows from one factor, and scores them. It fails if the results are wrong.

#include <iostream>
#include <loadstone/loadstone.hpp>

namespace ls = loadstone;

int main() {
  const ls::Index n = 20000, p = 4;
  const double truth[p] = {0.9, 0.8, 0.7, 0.6};
  ls::Random random(0);
  std::vector<double> cells;
  for (ls::Index i = 0; i < n; ++i) {
    const double factor = random.normal();
    for (double loading : truth) {
      cells.push_back(loading * factor + std::sqrt(1 - loading * loading) * random.normal());
    }
  }
  cells[5] = std::nan("");  // a missing cell
  const ls::Table rows = ls::view_of_rows(cells.data(), n, p);

  const ls::factor::Fit fit = ls::factor::fit_rows(rows, {});
  ls::Vector log_densities(n);
  ls::factor::Outputs outputs;
  outputs.log_density = {log_densities.data(), 1};
  ls::factor::score(fit.parameters, rows, outputs);
  std::cout << "loadings: " << fit.parameters.loadings.transpose() << '\n'
            << "mean log-likelihood: " << log_densities.mean() << '\n';

  ls::mixture::Options options;
  options.components = 2;
  options.factors = 1;
  const ls::mixture::Fit mixture = ls::mixture::fit(rows, options);
  std::cout << "that of a mixture: " << mixture.summary.log_likelihood() << '\n';

  const ls::Vector errors = fit.parameters.loadings.col(0) - Eigen::Vector4d(truth);
  const bool right = fit.parameters.factors() == 1 && errors.cwiseAbs().maxCoeff() < 0.03 &&
                     std::abs(log_densities.mean() - fit.summary.log_likelihood()) < 1e-9 &&
                     std::abs(log_densities.mean() - mixture.summary.log_likelihood()) < 0.01;
  return right ? 0 : 1;
}
