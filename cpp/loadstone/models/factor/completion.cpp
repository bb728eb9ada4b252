#include "loadstone/models/factor/completion.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/data/passes.hpp"
#include "loadstone/data/row_lanes.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/scaling.hpp"
#include "loadstone/solver/em.hpp"

namespace loadstone {
namespace {

// Keeps the covariance of dependent columns invertible.
constexpr double kRidge = 1e-9;

struct Gaussian {
  Vector mean;
  Matrix covariance;
};

struct CompletionSums {
  explicit CompletionSums(Index p = 0)
      : first(Vector::Zero(p)),
        sparse_first(first),
        products(Matrix::Zero(p, p)),
        sparse(products) {}

  void fields(Archive& archive) {
    archive(first, sparse_first, products, sparse, sparse_weight, deviance);
  }
  void operator+=(const CompletionSums& other) {
    first += other.first;
    sparse_first += other.sparse_first;
    products += other.products;
    sparse += other.sparse;
    sparse_weight += other.sparse_weight;
    deviance += other.deviance;
  }

  Vector first, sparse_first;
  Matrix products;  // expected of the completed rows; the upper triangle
  Matrix sparse;    // sum(a a' - Sigma_oo^-1)
  double sparse_weight = 0;
  double deviance = 0;  // but for the trace of K times the products

  Tile tile;
  Pattern pattern, last;  // the inverse belongs to `last`
  Matrix inverse;
  double log_determinant = 0;
};

struct CompletionJob {
  static constexpr const char* kName = "completion";
  using Result = CompletionSums;

  CompletionSums run(const Part& part) const {
    const Index p = mean.size();
    return reduce(
        part.table, {48, 10.0 * p, 2.0 * p * p}, [&] { return CompletionSums(p); },
        [&](Range rows, CompletionSums& sums) { add_block(part.table, rows, sums); });
  }
  void fields(Archive& archive) {
    archive(standardiser.centre, standardiser.scale, mean, covariance, precision, log_determinant);
  }

  void add_block(const Table& table, Range rows, CompletionSums& sums) const {
    auto block = sums.tile.shaped(table.columns, rows.size);
    read_block(table, rows, {0, table.columns}, standardiser, block);
    block.colwise() -= mean;
    for (Index i = 0; i < rows.size; ++i) {
      const double weight = table.weight(rows.first + i);
      complete_row(block.col(i), weight, sums);
      sums.first += weight * block.col(i);
    }
    apply_root_weights(table, rows, block);
    add_upper_gram(sums.products, block);
  }

  // Fills the holes, or, if it has added the row to the sparse sums, makes it zero.
  void complete_row(Eigen::Ref<Vector> row, double weight, CompletionSums& sums) const {
    Pattern& pattern = sums.pattern;
    pattern.find(row.data(), row.size());
    const Eigen::Map<const Eigen::VectorXi> listed(pattern.begin(), pattern.size);
    if (!(pattern == sums.last)) {
      const Cholesky cholesky((pattern.lists_observed ? covariance : precision)(listed, listed));
      const Matrix whitener = cholesky.whitener();
      sums.inverse.setZero(pattern.size, pattern.size);
      add_product(sums.inverse, whitener, whitener.transpose());
      sums.log_determinant = cholesky.log_determinant();
      sums.last = pattern;
    }
    if (pattern.lists_observed) {
      const Vector seen = row(listed), solved = product(sums.inverse, seen);
      sums.sparse_first(listed) += weight * solved;
      sums.sparse(listed, listed) +=
          weight * (solved.lazyProduct(solved.transpose()) - sums.inverse);
      sums.sparse_weight += weight;
      sums.deviance += weight * (sums.log_determinant + seen.dot(solved));
      row.setZero();
      return;
    }
    row(listed).setZero();
    Vector pull(pattern.size);
    for (Index k = 0; k < pattern.size; ++k) pull[k] = -precision.col(listed[k]).dot(row);
    row(listed) = product(sums.inverse, pull);
    sums.products(listed, listed) += weight * sums.inverse;
    sums.deviance += weight * (log_determinant + sums.log_determinant - pattern.size);
  }

  Standardiser standardiser;
  Vector mean;
  Matrix covariance, precision;
  double log_determinant;
};

struct Completer {
  struct Statistics {
    Evaluation evaluation;
    Gaussian next;
  };

  Statistics accumulate(const Gaussian& model) const {
    const Index p = model.mean.size();
    const Standardiser& standardiser = scaling.standardiser();
    Matrix covariance = model.covariance + ridge * Matrix::Identity(p, p);
    // A constant column reads as zeros. As a standard normal one, it has no effect on the rest.
    covariance.diagonal() = (standardiser.scale.array() > 0).select(covariance.diagonal(), 1.0);
    const Cholesky cholesky(covariance);
    const Matrix whitener = cholesky.whitener();
    const Matrix precision = product(whitener, whitener.transpose());
    const CompletionSums sums = source.reduce(
        CompletionJob{standardiser, model.mean, covariance, precision, cholesky.log_determinant()});

    const Matrix products = sums.products.selfadjointView<Eigen::Upper>();
    const double n = observed.weight;
    const double value = -0.5 * (sums.deviance + precision.cwiseProduct(products).sum()) / n;
    const Vector shift = (sums.first + covariance * sums.sparse_first) / n;
    const Matrix second = products + sums.sparse_weight * covariance +
                          product(covariance, product(sums.sparse, covariance));
    const double rounding = 1e-14 * precision.trace() + ridge;
    return {
        {value, value, rounding},
        {model.mean + shift, (second + second.transpose()) / (2 * n) - shift * shift.transpose()}};
  }

  Gaussian update(const Gaussian&, const Statistics& statistics) const { return statistics.next; }

  const Source& source;
  const ObservedMoments& observed;
  const factor::Scaling& scaling;
  double ridge;
};

// What the log-likelihood of a row loses to the constant of its density and to its units.
double density_constant(const factor::Scaling& scaling, const Vector& shares) {
  return 0.5 * kLogTwoPi * shares(scaling.varying()).sum() - scaling.log_jacobian(shares);
}

}  // namespace

Expectation expect(const Source& source, const ObservedMoments& observed, const Vector& mean,
                   const Matrix& covariance) {
  const factor::Scaling scaling(observed);
  const Vector& scale = scaling.standardiser().scale;
  const Completer::Statistics found = Completer{source, observed, scaling, 0}.accumulate(
      {scale.cwiseProduct(mean - observed.mean),
       scale.asDiagonal() * covariance * scale.asDiagonal()});
  return {scaling.on_data_scale(observed.weight, found.next.mean, found.next.covariance),
          found.evaluation.log_likelihood - density_constant(scaling, observed.shares)};
}

Completion complete_moments(const Source& source, const ObservedMoments& observed,
                            const StoppingRule& rule, const Matrix& start) {
  const Index p = observed.mean.size();
  const Stage stage = Stage::unless_in_one("computing moments");
  const factor::Scaling scaling(observed);
  Completer completer{source, observed, scaling, kRidge};
  Gaussian model{Vector::Zero(p), start.size() > 0 ? start : Matrix::Identity(p, p)};
  Convergence summary = run_em(completer, model, rule);
  const double constant = density_constant(scaling, observed.shares);
  for (double& log_likelihood : summary.log_likelihoods) log_likelihood -= constant;
  return {scaling.on_data_scale(observed.weight, model.mean, model.covariance), std::move(summary),
          1 / observed.shares.cwiseInverse().mean(),
          -constant - observed.shares(scaling.varying()).sum() / 2};
}

}  // namespace loadstone
