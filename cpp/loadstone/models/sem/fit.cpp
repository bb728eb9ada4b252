#include "loadstone/models/sem/fit.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/models/factor/completion.hpp"
#include "loadstone/models/sem/derivatives.hpp"
#include "loadstone/models/sem/metric.hpp"
#include "loadstone/solver/lbfgs.hpp"

namespace loadstone::sem {
namespace {

constexpr double kLeastDamping = 1e-10;
constexpr double kMostDamping = 1e6;
// The gain per row below which the likelihood is nearly quadratic.
constexpr double kNear = 0.02;

struct Point {
  Vector parameters;
  double value = 0;  // the log-likelihood per row
  std::vector<Implied> implied = {};
  std::vector<Moments> moments = {};
  Vector gradient = {};
};

// Per row.
struct Slopes {
  Vector score;
  std::vector<Matrix> informations;  // of each group, in the order of its part of the layout
};

std::vector<Model*> models_of(std::vector<Group>& groups) {
  std::vector<Model*> models;
  for (Group& group : groups) models.push_back(&group.model);
  return models;
}

class FisherScoring final : Lbfgs<Point> {
 public:
  FisherScoring(std::vector<Group> groups, Index parameters)
      : groups_(std::move(groups)), layout_(models_of(groups_), parameters) {
    for (const Group& group : groups_) n_ += group.moments.weight;
  }

  // The means are linear in the intercepts, so one step would do but for rounding.
  Vector with_best_intercepts(Vector parameters) {
    Vector is_intercept = Vector::Ones(parameters.size());
    for (Index g = 0; g < length(groups_); ++g) {
      for (const Term& term : terms_of(groups_[g].model)) {
        if (term.entry->kind == Kind::intercept) continue;
        is_intercept[layout_.parts[g].numbers[term.entry->parameter]] = 0;
      }
    }
    for (int step = 0; step < 3 && is_intercept.any(); ++step) {
      Slopes at = slopes(evaluate(parameters, false), Information::expected);
      for (Index g = 0; g < length(groups_); ++g) {
        const Vector kept = is_intercept(places_of(layout_.parts[g].numbers));
        at.informations[g].array() *= (kept * kept.transpose()).array();
      }
      parameters += Metric(layout_, at.informations, kLeastDamping)
                        .solve(at.score.cwiseProduct(is_intercept));
    }
    return parameters;
  }

  Fit run(const Vector& start, const StoppingRule& rule, const Monitor<Fit>& monitor) {
    tolerance_ = rule.tolerance;
    Point point = evaluate(start, true);
    differentiate_at(point, Information::expected);
    summary_.log_likelihoods.push_back(point.value);
    summary_.stop = climb(point, rule.max_iterations, [&] {
      summary_.log_likelihoods.push_back(point.value);
      return monitor && monitor([&] { return Fit{point.parameters, summary_}; });
    });
    return {point.parameters, summary_};
  }

 private:
  std::optional<Line> propose(const Point& point) override {
    const auto scoring = [&](const Matrix& score) -> Matrix { return metric_->solve(score); };
    Matrix step = memory_.inverse_times(point.gradient, scoring);
    promised_ = 0.5 * dot(step, point.gradient);
    if (damping_ == kLeastDamping && promised_ < tolerance_ &&
        0.5 * dot(scoring(point.gradient), point.gradient) < tolerance_) {
      return std::nullopt;
    }
    // More damping does better than a very short step, or one that gains a tenth of its promise.
    return Line{std::move(step), 0.05, 0.05};
  }

  std::optional<Point> move(const Point& from, const Matrix& step) override {
    try {
      return evaluate(from.parameters + step, true);
    } catch (const std::domain_error&) {
      return std::nullopt;  // the step has left the covariances that are positive definite
    }
  }

  double allowance(const Point& from, const Point&) const override {
    const double rounding = 64 * kEpsilon * (std::abs(from.value) + from.moments[0].mean.size());
    // A gain too small to see through the rounding of a poorly conditioned model is trusted.
    return promised_ < 1e-9 ? std::max(rounding, 1e-8) : rounding;
  }

  void accept(const Point& from, Point& to, const Matrix& step, double share) override {
    const bool is_short = share < 0.2;
    const bool learns = !is_short && promised_ < kNear && damping_ == kLeastDamping;
    if (is_short) {
      take_more_care();
    } else {
      damping_ = damping_ > 1e-5 ? damping_ / 10 : kLeastDamping;
    }
    // Near the maximum the information hardly moves, and factorising it is most of a step.
    const bool renews = !learns || iterations_ % 4 == 3;
    differentiate_at(to, renews ? Information::expected : Information::none);
    if (learns) memory_.learn(step, from.gradient - to.gradient);
  }

  std::optional<Stop> recover(Point& point) override {
    if (memory_.empty() && damping_ >= kMostDamping) return Stop::stalled;
    take_more_care();
    ++iterations_;  // with new information, it costs as much as a step
    summary_.log_likelihoods.push_back(point.value);
    differentiate_at(point, Information::expected);
    return std::nullopt;
  }

  // It forgets what it has learnt or, if that is nothing, damps the steps more.
  void take_more_care() {
    if (memory_.empty()) damping_ = std::max(10 * damping_, 1e-4);
    memory_.clear();
  }

  // Sets the gradient, and the metric too if the information is asked for.
  void differentiate_at(Point& point, Information information) {
    Slopes at = slopes(point, information);
    point.gradient = std::move(at.score);
    if (information != Information::none) metric_.emplace(layout_, at.informations, damping_);
  }

  Point evaluate(const Vector& parameters, bool by_rows) {
    Point point{parameters};
    for (Index g = 0; g < length(groups_); ++g) {
      Group& group = groups_[g];
      group.model.set(parameters(places_of(layout_.parts[g].numbers)));
      const Implied& implied = point.implied.emplace_back(group.model);
      if (by_rows && group.rows) {
        Expectation expected =
            expect(*group.rows, group.observed, implied.observed_mean, implied.observed_covariance);
        point.value += expected.log_likelihood * group.observed.weight / n_;
        point.moments.push_back(std::move(expected.moments));
      } else {
        point.value += log_likelihood(implied, group.moments) / n_;
        point.moments.push_back(group.moments);
      }
    }
    return point;
  }

  Slopes slopes(const Point& point, Information information) const {
    Slopes sum{Vector::Zero(point.parameters.size()), {}};
    for (Index g = 0; g < length(groups_); ++g) {
      const Indices& numbers = layout_.parts[g].numbers;
      const Derivatives part = differentiate(groups_[g].model, point.implied[g], point.moments[g],
                                             {information, length(numbers)});
      sum.score(places_of(numbers)) += part.score / n_;
      sum.informations.push_back(part.information / n_);
    }
    return sum;
  }

  std::vector<Group> groups_;
  Layout layout_;
  double n_ = 0;
  double tolerance_ = 0;
  double damping_ = kLeastDamping;
  std::optional<Metric> metric_;  // of the damped information
  double promised_ = 0;           // the gain that the last step proposed should bring
  Convergence summary_;
};

}  // namespace

Vector column_log_likelihoods(const Group& group) {
  const Moments& moments = group.rows ? group.observed : group.moments;
  const Vector each = -0.5 * moments.weight * (kLogTwoPi + 1 + moments.variance.array().log());
  return group.rows ? each.cwiseProduct(group.observed.shares) : each;
}

Fit fit(std::vector<Group> groups, Vector start, const StoppingRule& rule,
        const Monitor<Fit>& monitor) {
  const Stage stage = Stage::unless_in_one("fitting");
  FisherScoring scoring(std::move(groups), start.size());
  return scoring.run(scoring.with_best_intercepts(std::move(start)), rule, monitor);
}

}  // namespace loadstone::sem
