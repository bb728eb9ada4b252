#include "loadstone/factor/incomplete.hpp"

#include "loadstone/data/completion.hpp"
#include "loadstone/data/dependence.hpp"
#include "loadstone/factor/orientation.hpp"
#include "loadstone/factor/quasi_newton.hpp"
#include "loadstone/factor/reflections.hpp"
#include "loadstone/factor/restarts.hpp"
#include "loadstone/factor/selection.hpp"
#include "loadstone/linalg/tall.hpp"

namespace loadstone::factor {
namespace {

// EM is the safer step while it gains this much.
constexpr StoppingRule kFirstSteps{0.05, 10, 1};
constexpr StoppingRule kCompletionSteps{1e-3, 8};
constexpr Index kMostCompletedColumns = 256;
constexpr Index kCompletedRows = 5000;
constexpr Index kProposals = 48;

struct Solution {
  Parameters model;  // of the standardised columns
  Summary summary;
};

bool is_localised(const Parameters& model) {
  const Vector squares = Posterior(model, model.mean).regression().rowwise().squaredNorm();
  return squares.cwiseProduct(model.noise_variance).maxCoeff() > kHighLeverage;
}

// The moments of the rows and of a past together. The past counts as wholly observed.
ObservedMoments pooled_moments(const Source& rows, const std::optional<Past>& past) {
  if (!past) return observed_moments({rows});
  const Parameters& model = past->model;
  return observed_moments({rows, stand_in_for_columns(model.mean, model.variance(), past->weight)});
}

class IncompleteFitter {
 public:
  IncompleteFitter(const Source& source, const Options& options, const std::optional<Past>& past,
                   const Monitor<Parameters>& monitor)
      : options_(options),
        rows_(source),
        observed_(pooled_moments(rows_.rows(), past)),
        reflections_(source.is_stream() ? rows_.rows() : source),
        counted_rows_((source.is_stream() ? rows_.rows() : source).counted_rows()),
        em_{rows_.rows(), standardiser_of(observed_), options.min_uniqueness, past},
        deviations_(em_.standardiser.scale.cwiseProduct(observed_.variance)),
        varying_(length(varying_columns(observed_))),
        random_(options.seed) {
    if (varying_ == 0) throw std::invalid_argument("Every column of X is constant.");
    if (past) em_.past->model = standardised(past->model);
    if (monitor) {
      monitor_ = [this, &monitor](const std::function<Parameters()>& model) {
        return monitor([&] { return on_data_scale(model()); });
      };
    }
  }

  Fit run() {
    Solution best = climb(first_start(), options_.rule, monitor_);
    Fit fit;
    if (!em_.past && best.summary.stop != Stop::requested) restart(best);

    const auto shares = (deviations_.array() > 0).select(observed_.shares.array(), 0.0);
    fit.beats_independence = beats_independence(best.summary.log_likelihood(), shares.sum(),
                                                varying_, best.model.factors(), n());
    const double jacobian = (shares * deviations_.array().max(1e-300).log()).sum();
    for (double& log_likelihood : best.summary.log_likelihoods) log_likelihood -= jacobian;
    fit.parameters = on_data_scale(std::move(best.model));
    fit.summary = std::move(best.summary);
    fit.moments = observed_;
    fit.observed_share = observed_.shares.mean();
    for (Index j = 0; !em_.past && j < observed_.shares.size(); ++j) {
      const double count = observed_.shares[j] * std::max<double>(n(), counted_rows_);
      if (observed_.shares[j] < 0.999 && count < fit.parameters.factors() + 3.5)
        fit.scarce_columns.push_back(j);
    }
    if (const auto complete = em_.past ? std::nullopt : rows_.complete_at_hand(varying_)) {
      fit.dependent_columns =
          dependent_columns(*complete, rows_.rows().is_stream() ? rows_.rows() : *complete);
    }
    return fit;
  }

 private:
  double n() const { return observed_.weight; }

  Parameters standardised(Parameters model) const {
    const auto scale = em_.standardiser.scale.array();
    model.mean = (model.mean - observed_.mean).array() * scale;
    model.loadings.array().colwise() *= scale;
    model.noise_variance.array() *= scale.square();
    return model;
  }

  Parameters on_data_scale(Parameters model) const {
    model.mean = observed_.mean + deviations_.cwiseProduct(model.mean);
    model.loadings.array().colwise() *= deviations_.array();
    model.noise_variance.array() *= deviations_.array().square();
    orient(model);
    return model;
  }

  // A standardised model, made safe to start from.
  Parameters as_start(Parameters model) {
    const auto noise = model.noise_variance.array();
    const Vector varying = (deviations_.array() > 0).cast<double>();
    model.noise_variance =
        (noise > 0).select(noise, 1.0).max(options_.min_uniqueness) * varying.array();
    revive_factors(model, random_);
    return model;
  }

  // Means in the holes shrink a column's covariances by its observed share, and its variance too.
  Parameters filled_start(std::optional<Index> factors,
                          std::optional<Index> starts = std::nullopt) {
    Options options;
    options.factors = factors;
    options.starts = starts;
    options.rule = {1e-4, 12};
    options.seed = options_.seed;
    const Source source = rows_.rows().filled(observed_.mean);
    if (!filled_moments_) {
      const bool has_stand_ins = source.parts().size() > 1;
      filled_moments_ =
          compute_moments(source, has_stand_ins ? Second::full : second_for(source, options));
    }
    const Fit fit = fit_moments(
        *filled_moments_, filled_moments_->has_covariance() ? std::nullopt : std::optional(source),
        options);
    in_trouble_ = in_trouble_ || fit.starts > 1;
    Parameters model = standardised(fit.parameters);
    model.loadings.array().colwise() /= observed_.shares.array();
    const Eigen::ArrayXd common = model.loadings.rowwise().squaredNorm();
    model.loadings.array().colwise() *= (0.95 / common.max(0.95)).sqrt();
    model.noise_variance = 1 - common.min(0.95);
    return as_start(std::move(model));
  }

  Parameters first_start() {
    if (em_.past) return as_start(em_.past->model);
    const Vector& noise = options_.initial_noise_variance;
    if (options_.initial_loadings.size() > 0) {
      return as_start(standardised({options_.initial_mean, options_.initial_loadings, noise}));
    }
    Parameters model = options_.factors ? filled_start(options_.factors, only_start()) : select();
    if (noise.size() > 0)
      model.noise_variance = noise.cwiseProduct(em_.standardiser.scale.cwiseAbs2());
    return as_start(std::move(model));
  }

  Solution climb(Parameters model, const StoppingRule& rule,
                 const Monitor<Parameters>& monitor = {}) {
    RowEm::Statistics statistics = em_.accumulate(model);
    StoppingRule first = kFirstSteps;
    first.max_iterations = std::min(first.max_iterations, rule.max_iterations);
    const bool em_only = options_.solver == Solver::em;
    Summary summary = continue_em(em_, model, statistics, em_only ? rule : first, monitor);
    if (!em_only && summary.stop != Stop::requested) {
      climb_quasi_newton(em_, observed_.shares, model, statistics, rule, summary, monitor);
    }
    return {std::move(model), std::move(summary)};
  }

  // Whether even the weakest factor is worth twice its price, and rests on many features.
  bool plainly_needs_all(const Parameters& model) const {
    const Vector seen = model.noise_precision().cwiseProduct(observed_.shares);
    const Vector strengths =
        eigensystem(weighted_inner_products(model.loadings, seen, model.loadings)).values;
    return !is_localised(model) &&
           factor_gain(1 + strengths.minCoeff()) > 2 * factor_price(varying_, model.factors(), n());
  }

  // BIC, from the number that the filled rows suggest, up or down for as long as it falls.
  Parameters select() {
    const StoppingRule rough{0.5 * factor_price(varying_, 1, n()), 30};
    const auto score = [&](const Solution& solution) {
      return 2 * n() * solution.summary.log_likelihood() -
             covariance_parameters(varying_, solution.model.factors()) * std::log(n());
    };
    // A column that is observed about q times is fitted exactly, whatever it holds.
    Vector counts = observed_.shares * std::min<double>(n(), counted_rows_);
    std::sort(counts.begin(), counts.end());
    const Index most = most_factors(varying_, counts[counts.size() / 10] - 1);
    Parameters start = filled_start(std::nullopt, only_start());
    if (start.factors() > most) start = filled_start(most, only_start());
    Solution best = climb(std::move(start), rough);
    untangle(best, rough);
    const Index first = best.model.factors();
    for (Index direction : {1, -1}) {
      if (best.model.factors() != first) break;
      if (direction < 0 && reflections_.size() == 0 && plainly_needs_all(best.model)) break;
      const Index patience = varying_ <= 64 ? 2 : 1;
      for (Index q = first + direction; q >= 1 && q <= most; q += direction) {
        if (std::abs(q - best.model.factors()) > patience) break;
        Solution next = climb(filled_start(q, 1), rough);
        untangle(next, rough);
        if (score(next) > score(best)) best = std::move(next);
      }
    }
    return std::move(best.model);
  }

  // Maxima of the completed covariance, the highest first.
  std::vector<Parameters> proposals(const Parameters& model, Index count) {
    Matrix covariance = product(model.loadings, model.loadings.transpose());
    covariance.diagonal() += model.noise_variance;
    const Source rows = rows_.thinned(kCompletedRows, random_);
    const Moments completed =
        complete_moments(rows, observed_, kCompletionSteps, covariance).moments;
    Options options;
    options.factors = model.factors();
    options.starts = 1;
    options.min_uniqueness = options_.min_uniqueness;
    options.rule = {1e-6, 100};
    const Vector centre = model.noise_variance.cwiseMax(0.1 * model.noise_variance.mean());
    std::vector<Options> trials(count, options);
    for (Index i = 1; i < count; ++i) {
      trials[i].initial_noise_variance =
          perturbed(centre, random_).cwiseProduct(observed_.variance);
    }
    std::vector<Fit> fits(count);
    parallel_for_uneven(count, 1e4 * count * covariance.size(), [&](Index i, int) {
      fits[i] = fit_moments(completed, std::nullopt, trials[i]);
    });
    std::stable_sort(fits.begin(), fits.end(), [](const Fit& a, const Fit& b) {
      return a.summary.log_likelihood() > b.summary.log_likelihood();
    });
    std::vector<Parameters> distinct;
    for (Index i = 0; i < count; ++i) {
      if (i > 0 && fits[i - 1].summary.log_likelihood() - fits[i].summary.log_likelihood() < 3e-5)
        continue;
      distinct.push_back(as_start(standardised(std::move(fits[i].parameters))));
    }
    return distinct;
  }

  std::optional<Index> only_start() const {
    return options_.starts == 1 ? options_.starts : std::nullopt;
  }

  // The number of further climbs that may be spent.
  Index affordable_climbs(Index q) const {
    const double cells = 1.0 * rows_.rows().counted_rows() * rows_.rows().columns();
    return 1 + static_cast<Index>(std::min(1e11 / (50 * cells * (100 + q * (q + 10))), 14.0));
  }

  bool improve(Solution& best, Parameters start, const StoppingRule& rule) {
    Solution next = climb(std::move(start), rule);
    if (next.summary.log_likelihood() <= best.summary.log_likelihood() + rule.tolerance)
      return false;
    best = std::move(next);
    return true;
  }

  // Tries each reflection, until none of them helps.
  void untangle(Solution& best, StoppingRule rule) {
    if (options_.starts == 1 || options_.solver == Solver::em) return;
    const Index count = reflections_.size();
    rule = {std::min(rule.tolerance, 1e-4), 100};
    for (Index tried = 0, failures = 0; failures < count && tried < 3 * count; ++tried) {
      failures =
          improve(best, reflections_.apply(tried % count, best.model), rule) ? 1 : failures + 1;
    }
  }

  Parameters random_start(const Parameters& like) {
    const Index p = like.features();
    return as_start({like.mean, Matrix::Zero(p, like.factors()), Vector::Ones(p)});
  }

  void restart(Solution& best) {
    const Index p = observed_.mean.size();
    const bool localised = is_localised(best.model), tangled = reflections_.size() > 0;
    const bool wanted =
        options_.starts ? *options_.starts > 1
                        : options_.solver != Solver::em && (in_trouble_ || localised || tangled);
    if (!wanted) return;
    const Index climbs =
        options_.starts ? *options_.starts - 1 : affordable_climbs(best.model.factors());
    std::vector<Parameters> starts;
    if (p <= kMostCompletedColumns && n() > p)
      starts = proposals(best.model, p <= 64 ? kProposals : 8);
    if (length(starts) == 1 && !localised) starts.clear();

    const StoppingRule rough{std::max(options_.rule.tolerance, 1e-5), options_.rule.max_iterations};
    Solution leader = best;
    untangle(leader, rough);
    for (Index i = 0; i < climbs; ++i) {
      if (i >= length(starts) && !options_.starts && !(tangled && i < 8)) break;
      const Parameters start = i < length(starts) ? starts[i] : random_start(best.model);
      if (improve(leader, start, rough)) untangle(leader, rough);
    }
    if (leader.summary.log_likelihood() > best.summary.log_likelihood()) {
      best = climb(std::move(leader.model), options_.rule, monitor_);
    }
  }

  const Options& options_;
  Condensed rows_;
  ObservedMoments observed_;
  Reflections reflections_;
  Index counted_rows_;
  RowEm em_;
  Vector deviations_;  // zero for a constant column
  Index varying_;
  Random random_;
  Monitor<Parameters> monitor_;
  std::optional<Moments> filled_moments_;
  bool in_trouble_ = false;
};

}  // namespace

Fit fit_incomplete(const Source& source, const Options& options, const std::optional<Past>& past,
                   const Monitor<Parameters>& monitor) {
  return IncompleteFitter(source, options, past, monitor).run();
}

}  // namespace loadstone::factor
