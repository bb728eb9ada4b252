#include "loadstone/models/sem/fit.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/decompositions.hpp"
#include "loadstone/models/factor/completion.hpp"
#include "loadstone/models/sem/derivatives.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::sem {
namespace {

constexpr double kLeastDamping = 1e-10;
constexpr double kMostDamping = 1e6;
// The gain per row below which the likelihood is nearly quadratic.
constexpr double kNear = 0.02;

struct Point {
  Vector parameters;
  double log_likelihood = -kInfinity;  // per row
  std::vector<Implied> implied;
  std::vector<Moments> moments;
};

Cholesky damped(Matrix information, double damping) {
  auto diagonal = information.diagonal().array();
  diagonal = (diagonal > 0).select(diagonal * (1 + damping), 1.0);
  return Cholesky(information);
}

Matrix solved(const Cholesky& cholesky, const Matrix& b) {
  return cholesky.solve_right(b.transpose()).transpose();
}

class Climber {
 public:
  explicit Climber(std::vector<Group> groups) : groups_(std::move(groups)) {
    for (const Group& group : groups_) n_ += group.moments.weight;
  }

  // The means are linear in the intercepts, so one step would do but for rounding.
  Vector with_best_intercepts(Vector parameters) {
    std::vector<bool> others(parameters.size());
    for (const Group& group : groups_) {
      for (const Term& term : terms_of(group.model)) {
        if (term.entry->kind != Kind::intercept) others[term.entry->parameter] = true;
      }
    }
    Indices intercepts;
    for (Index k = 0; k < parameters.size(); ++k) {
      if (!others[k]) intercepts.push_back(k);
    }
    for (int step = 0; step < 3 && !intercepts.empty(); ++step) {
      const Derivatives at = derivatives(evaluate(parameters, false), Information::expected);
      parameters(intercepts) += solved(
          damped(at.information(intercepts, intercepts), kLeastDamping), at.score(intercepts));
    }
    return parameters;
  }

  Fit climb(const Vector& start, const StoppingRule& rule) {
    Point point = evaluate(start, true);
    Derivatives at = derivatives(point, Information::expected);
    Lbfgs curvature;
    std::optional<Cholesky> metric;
    double damping = kLeastDamping;
    Convergence convergence;
    convergence.log_likelihoods.push_back(point.log_likelihood);
    while (length(convergence.log_likelihoods) <= rule.max_iterations) {
      check_interrupt();
      if (at.information.size() > 0 || !metric) metric = damped(at.information, damping);
      const auto scoring = [&](const Matrix& score) { return solved(*metric, score); };
      const Vector step =
          curvature.empty() ? scoring(at.score) : curvature.inverse_times(at.score, scoring);
      const double promised = 0.5 * step.dot(at.score);
      if (std::max(promised, 0.5 * dot(scoring(at.score), at.score)) < rule.tolerance) {
        if (damping == kLeastDamping)
          return {point.parameters, ended(convergence, Stop::converged)};
      }

      double share = 1;
      std::optional<Point> next = search(point, step, promised, share);
      if (!next && curvature.empty() && damping >= kMostDamping) {
        return {point.parameters, ended(convergence, Stop::stalled)};
      }
      const bool was_learning = !curvature.empty(), is_short = !next || share < 0.2;
      if (is_short) curvature.clear();
      const double before = damping;
      damping = !is_short      ? (damping > 1e-5 ? damping / 10 : kLeastDamping)
                : was_learning ? damping
                               : std::max(10 * damping, 1e-4);
      const bool learns = !is_short && promised < kNear && damping == before;
      // Near the maximum the information hardly moves, and factorising it is most of a step.
      const bool renews = !learns || convergence.log_likelihoods.size() % 4 == 0;
      if (next) point = std::move(*next);
      Derivatives now = derivatives(point, renews ? Information::expected : Information::none);
      if (learns) curvature.learn(share * step, at.score - now.score);
      at = std::move(now);
      convergence.log_likelihoods.push_back(point.log_likelihood);
    }
    return {point.parameters, convergence};
  }

 private:
  static Convergence ended(Convergence convergence, Stop stop) {
    convergence.stop = stop;
    return convergence;
  }

  Point evaluate(const Vector& parameters, bool by_rows) {
    Point point{parameters, 0, {}, {}};
    for (Group& group : groups_) {
      group.model.set(parameters);
      const Implied& implied = point.implied.emplace_back(group.model);
      if (by_rows && group.rows) {
        Expectation expected =
            expect(*group.rows, group.observed, implied.observed_mean, implied.observed_covariance);
        point.log_likelihood += expected.log_likelihood * group.observed.weight / n_;
        point.moments.push_back(std::move(expected.moments));
      } else {
        point.log_likelihood += log_likelihood(implied, group.moments) / n_;
        point.moments.push_back(group.moments);
      }
    }
    return point;
  }

  std::optional<Point> search(const Point& from, const Vector& step, double promised,
                              double& share) {
    const double rounding =
        64 * kEpsilon * (std::abs(from.log_likelihood) + from.moments[0].mean.size());
    for (; share > 0.02; share /= 3) {
      try {
        Point next = evaluate(from.parameters + share * step, true);
        const double gain = next.log_likelihood - from.log_likelihood;
        // A gain too small to see through the rounding of a poorly conditioned model is trusted.
        if (gain > 0.1 * share * promised - rounding || (promised < 1e-9 && gain > -1e-8)) {
          return next;
        }
      } catch (const std::domain_error&) {
        // The step has left the covariances that are positive definite.
      }
    }
    return std::nullopt;
  }

  // Per row.
  Derivatives derivatives(const Point& point, Information information) const {
    Derivatives sum;
    for (Index g = 0; g < length(groups_); ++g) {
      Derivatives own = differentiate(groups_[g].model, point.implied[g], point.moments[g],
                                      {information, point.parameters.size()});
      g == 0 ? void(sum = std::move(own)) : sum += own;
    }
    sum.score /= n_;
    sum.information /= n_;
    return sum;
  }

  std::vector<Group> groups_;
  double n_ = 0;
};

}  // namespace

Vector column_log_likelihoods(const Group& group) {
  const Moments& moments = group.rows ? group.observed : group.moments;
  const Vector each = -0.5 * moments.weight * (kLogTwoPi + 1 + moments.variance.array().log());
  return group.rows ? each.cwiseProduct(group.observed.shares) : each;
}

Fit fit(std::vector<Group> groups, Vector start, const StoppingRule& rule) {
  Climber climber(std::move(groups));
  return climber.climb(climber.with_best_intercepts(std::move(start)), rule);
}

}  // namespace loadstone::sem
