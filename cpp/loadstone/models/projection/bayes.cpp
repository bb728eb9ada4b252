#include "loadstone/models/projection/bayes.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/models/factor/blend.hpp"

namespace loadstone::projection {
namespace {

using Eigen::ArrayXd;
using Eigen::ArrayXXd;

constexpr Index kSpareFactors = 3;
constexpr double kEnoughRows = 20;
constexpr Index kMostStepsBetweenDrops = 200;

struct Belief {
  // The share of a factor's expected squared loadings that their means make up.
  ArrayXd certainty() const {
    return model.loadings.colwise().squaredNorm().transpose().array() / energy;
  }

  Parameters model;  // with the loadings' means
  ArrayXd alpha, pi, energy;
  Matrix omega, inclusion;
  double divergence = 0;
};

Belief blended(const Belief& a, const Belief& b, Belief c, const Blend& by) {
  c.model = factor::blended(a.model, b.model, c.model, by);
  return c;
}

double norm_of_blend(const Belief& a, const Belief& b, const Belief& c, const Blend& by) {
  return factor::norm_of_blend(a.model, b.model, c.model, by);
}

Belief first_belief(Parameters model) {
  const Index p = model.features(), q = model.factors();
  const ArrayXd energy = model.loadings.colwise().squaredNorm().array() + 1e-12;
  return {std::move(model), p / energy, ArrayXd::Constant(q, 0.5), energy, Matrix::Zero(q, q), {}};
}

struct BayesEm {
  using Statistics = Sums;

  Sums accumulate(const Belief& belief) {
    const Index q = belief.model.factors();
    const Cholesky precision(Matrix::Identity(q, q) + belief.omega);
    const Matrix root = precision.whitener();
    Sums sums = data.expect(
        {belief.model.mean, product(belief.model.loadings, root), belief.model.noise_variance});
    sums.cross = product(sums.cross, root.transpose());
    sums.second = product(root, product(sums.second, root.transpose()));
    sums.evaluation.objective -=
        precision.log_determinant() / 2 + belief.divergence / data.weight();
    return sums;
  }

  Belief update(Belief belief, const Sums& sums) const {
    belief.model.mean = sums.mean;
    spike ? update_slabs(belief, sums) : update_gaussians(belief, sums);
    return belief;
  }

  void fit_noise(Belief& belief, const Sums& sums, const Vector& uncertainty) const {
    const Vector residuals = sums.residuals(belief.model.loadings) + uncertainty;
    belief.model.noise_variance = pooled_noise(residuals, sums.squares, groups, 1e-6);
  }

  // One eigenproblem diagonalises every feature's posterior precision.
  void update_gaussians(Belief& belief, const Sums& sums) const {
    const double n = data.weight(), p = data.size();
    Matrix& loadings = belief.model.loadings;
    const Vector& noise = belief.model.noise_variance;
    const Vector spread = belief.alpha.rsqrt();
    const auto [values, vectors] =
        eigensystem(spread.asDiagonal() * sums.second * spread.asDiagonal());
    const Matrix axes = spread.asDiagonal() * vectors;
    const ArrayXXd variances =
        (n * (noise.cwiseInverse() * values.transpose()).array() + 1).inverse();
    loadings =
        product((variances * product(sums.cross, axes).array()).colwise() * (n / noise.array()),
                axes.transpose());
    fit_noise(belief, sums, variances.matrix() * values);

    const auto summed = [&](const Vector& weights) -> Matrix {
      return axes * (variances.matrix().transpose() * weights).asDiagonal() * axes.transpose();
    };
    const Matrix squares = inner_products(loadings, loadings) + summed(Vector::Ones(noise.size()));
    const Cholesky second(sums.second);
    Eigensystem turned =
        eigensystem(inner_products(second.factor(), product(squares, second.factor())));
    // Signs that stay put let successive steps be compared.
    for (Index k = 0; k < turned.values.size(); ++k) {
      if (turned.vectors(k, k) < 0) turned.vectors.col(k) *= -1;
    }
    const Matrix change = product(second.factor(), turned.vectors);
    const double log_volume =
        variances.log().sum() + p * (second.log_determinant() - belief.alpha.log().sum());
    loadings = product(loadings, change);
    belief.omega = inner_products(change, product(summed(noise.cwiseInverse()), change));
    belief.energy = turned.values.cwiseMax(1e-300);
    belief.alpha = p / belief.energy;
    belief.divergence = -0.5 * (p * belief.alpha.log().sum() + log_volume);
  }

  void update_slabs(Belief& belief, const Sums& sums) const {
    const Index p = data.size(), q = belief.model.factors();
    Matrix& loadings = belief.model.loadings;
    const ArrayXd precisions = data.weight() / belief.model.noise_variance.array();
    Matrix variances(p, q);
    belief.inclusion.resize(p, q);
    belief.divergence = 0;
    for (Index k = 0; k < q; ++k) {
      double &alpha = belief.alpha[k], &pi = belief.pi[k];
      loadings.col(k).setZero();
      const ArrayXd variance = (precisions * sums.second(k, k) + alpha).inverse();
      const ArrayXd mean =
          variance * precisions * (sums.cross.col(k) - loadings * sums.second.col(k)).array();
      const ArrayXd odds =
          std::log(pi / (1 - pi)) + 0.5 * ((alpha * variance).log() + mean.square() / variance);
      const ArrayXd on = (1 + (-odds.min(36.0).max(-200.0)).exp()).inverse(),
                    off = (1 - on).max(1e-300);
      belief.inclusion.col(k) = on;
      loadings.col(k) = on * mean;
      variances.col(k) = on * (variance + off * mean.square());
      belief.energy[k] = (on * (variance + mean.square())).sum();
      alpha = on.sum() / belief.energy[k];
      pi = std::clamp(on.mean(), 0.1 / p, 1 - 0.1 / p);
      belief.divergence +=
          (on * ((on / pi).log() - 0.5 * (alpha * variance).log()) + off * (off / (1 - pi)).log())
              .sum();
    }
    const Vector scales = sums.second.diagonal();
    fit_noise(belief, sums, variances * scales);
    loadings *= scales.cwiseSqrt().asDiagonal();
    belief.alpha /= scales.array();
    belief.energy *= scales.array();
    const Vector weighted = variances.transpose() * belief.model.noise_variance.cwiseInverse();
    belief.omega = weighted.cwiseProduct(scales).asDiagonal();
  }

  ScaledData& data;
  Indices groups;
  bool spike;
};

class Search {
 public:
  Search(BayesEm em, Parameters start)
      : belief(first_belief(std::move(start))), em_(std::move(em)) {
    sums_ = em_.accumulate(belief);
    belief = em_.update(belief, sums_);  // only now is there a bound
    sums_ = em_.accumulate(belief);
    record();
  }

  void run(const StoppingRule& rule, const Monitor<BayesFit>& monitor) {
    const Stage stage = Stage::unless_in_one("fitting");
    const Monitor<Belief> after_step = [&](const std::function<Belief()>&) {
      record();
      return monitor && monitor([this] { return result(); });
    };
    for (Index steps = 2; length(bounds) < rule.max_iterations;
         steps = std::min(2 * steps, kMostStepsBetweenDrops)) {
      const Index allowed = std::min(steps, rule.max_iterations - length(bounds));
      Squarem<BayesEm, Belief> squarem(em_);
      summary.stop =
          continue_em(squarem, belief, sums_, {rule.tolerance, allowed, rule.horizon}, after_step)
              .stop;
      if (summary.stop == Stop::requested) return;
      bool dropped = false;
      while (length(bounds) < rule.max_iterations && drop_some()) dropped = true;
      if (dropped) steps = 2, summary.stop = Stop::iteration_limit;
      if (summary.stop != Stop::iteration_limit) return;
    }
  }

  BayesFit result() const {
    const Matrix& loadings = belief.model.loadings;
    return {{belief.model, summary},
            bounds,
            em_.spike ? belief.inclusion : Matrix::Ones(loadings.rows(), loadings.cols()),
            belief.certainty().maxCoeff() > 0.1};
  }

  Belief belief;
  Convergence summary;
  std::vector<double> bounds;

 private:
  void record() {
    summary.log_likelihoods.push_back(sums_.evaluation.log_likelihood);
    bounds.push_back(sums_.evaluation.objective);
  }

  // All that are nearly off at once, or else the least certain.
  bool drop_some() {
    const ArrayXd certainty = belief.certainty();
    Index strongest, weakest;
    certainty.maxCoeff(&strongest);
    if (certainty.minCoeff(&weakest) > 0.99 || certainty.size() == 1) return false;
    Indices kept;
    for (Index k = 0; k < certainty.size(); ++k) {
      if (k == strongest || (k != weakest && certainty[k] > 0.1)) kept.push_back(k);
    }
    if (length(kept) == certainty.size()) kept.pop_back();
    Belief trial{
        {belief.model.mean, belief.model.loadings(Eigen::all, kept), belief.model.noise_variance},
        belief.alpha(kept),
        belief.pi(kept),
        belief.energy(kept),
        {},
        {}};
    Sums sums{
        {}, sums_.mean, sums_.cross(Eigen::all, kept), sums_.second(kept, kept), sums_.squares};
    trial = em_.update(std::move(trial), sums);
    sums = em_.accumulate(trial);
    if (sums.evaluation.objective < sums_.evaluation.objective) return false;
    belief = std::move(trial);
    sums_ = std::move(sums);
    record();
    return true;
  }

  BayesEm em_;
  Sums sums_;
};

}  // namespace

BayesFit fit_bayes(ScaledData& data, const BayesOptions& options, Random random,
                   const Monitor<BayesFit>& monitor) {
  const Index p = data.size();
  const auto possible = static_cast<Index>(std::min<double>(p, data.correlation().rows())) - 1;
  // With equal noise in every column, the bound itself counts well, unless the rows are very few.
  const bool needs_count = !options.isotropic || data.weight() < kEnoughRows;
  const Index wanted = options.most_factors ? *options.most_factors
                       : needs_count        ? data.count_factors(random)
                                            : p;
  const Index most = std::max<Index>(std::min(wanted, possible), 1);
  BayesEm em{data, Indices(options.isotropic ? p : 0, 0), false};

  // It starts with a few more factors than stand out from noise, and with more if it needs them
  // all.
  std::optional<Search> search;
  for (Index spare = kSpareFactors;; spare *= 3) {
    Parameters start = options.isotropic
                           ? principal_start(data, std::min(4 * spare, most), random.split())
                           : generous_start(data, spare, most, random.split());
    const Index q = start.factors();
    search.emplace(em, std::move(start)).run(options.rule, monitor);
    if (search->summary.stop == Stop::requested) return search->result();
    if (search->belief.model.factors() < q || q == most) break;
  }
  if (options.spike) {
    Parameters start = search->belief.model;
    start.loadings = product(start.loadings, varimax_axes(start.loadings, random));
    em.spike = true;
    search.emplace(em, std::move(start)).run(options.rule, monitor);
  }
  return search->result();
}

}  // namespace loadstone::projection
