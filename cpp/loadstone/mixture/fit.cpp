#include "loadstone/mixture/fit.hpp"

#include "loadstone/data/dependence.hpp"
#include "loadstone/data/distinct.hpp"
#include "loadstone/data/holes.hpp"
#include "loadstone/factor/fit.hpp"
#include "loadstone/factor/orientation.hpp"
#include "loadstone/mixture/moves.hpp"
#include "loadstone/mixture/start.hpp"

namespace loadstone::mixture {
namespace {

constexpr double kFirstDegrees = 8;
constexpr int kLabelledSteps = 3;
constexpr Index kStepsBeforeMoves = 10;
constexpr Index kFewestPrunedComponents = 12;
// Where supports miss more of a row's log-likelihood than this, components overlap too much.
constexpr double kLargestTruncation = 5e-3;
constexpr Index kStepsBetweenSearches = 40;
constexpr int kRecoveries = 3;
constexpr double kMostCopiedCells = 8e6;

class MixtureFitter {
 public:
  MixtureFitter(const Table& table, const Options& options, const Monitor<Parameters>& monitor)
      : table_(table), options_(options), random_(options.seed) {
    measure_columns();
    const Indices varying = varying_columns(moments_);
    if (varying.empty()) throw std::invalid_argument("Every column of X is constant.");
    distinct_ = distinct_rows(table_, options.components);
    if (length(distinct_) < options.components) {
      throw std::invalid_argument("n_components=" + std::to_string(options.components) +
                                  " is more than the " + std::to_string(length(distinct_)) +
                                  " distinct rows of X.");
    }
    problem_.centring = {moments_.mean, Vector::Zero(table.columns)};
    problem_.centring.scale(varying).setOnes();
    problem_.variance = moments_.variance.cwiseProduct(problem_.centring.scale);
    problem_.row_weight = std::min(1.0, moments_.weight / counted_rows(table_));
    problem_.noise = options.noise;
    problem_.fits_degrees = !options.degrees_of_freedom;
    problem_.prior = options.initial_prior.value_or(Prior{0, problem_.variance});
    problem_.prior.strength = options.noise_prior * problem_.row_weight;
    prior_is_fixed_ = options.initial_prior.has_value();

    const double parameters = options.components * length(varying) * (options.factors + 2.0);
    tolerance_ = options.tolerance.value_or(
        std::max(1e-4, 0.2 * parameters / (2 * std::max(moments_.weight, 1e5))));
    if (monitor) {
      monitor_ = [&monitor](const std::function<Parameters()>& current) {
        return monitor([&] { return oriented(current()); });
      };
    }
  }

  Fit run() {
    Fit best;
    for (Index start = 0; start < (options_.initial ? 1 : options_.starts); ++start) {
      State state = options_.initial ? resume(*options_.initial) : search();
      prior_is_fixed_ = true;
      Fit fit = finish(state);
      const bool stopped = fit.summary.stop == Stop::requested;
      if (start == 0 || fit.objectives.back() > best.objectives.back()) best = std::move(fit);
      if (!stopped) continue;
      best.summary.stop = Stop::requested;
      break;
    }
    best.parameters = oriented(std::move(best.parameters));
    best.prior = problem_.prior;
    best.weight = moments_.weight;
    for (const Indices& set :
         complete_rows_ ? dependent_columns(*complete_rows_) : std::vector<Indices>{}) {
      // Clusters that lie very far apart make all columns look alike.
      const Index j = set.back();
      if (best.prior.within[j] > 1e-6 * problem_.variance[j]) best.dependent_columns.push_back(set);
    }
    return best;
  }

 private:
  static Parameters oriented(Parameters parameters) {
    for (factor::Parameters& component : parameters.components) orient(component);
    return parameters;
  }

  void measure_columns() {
    if (std::optional<Moments> moments = moments_if_complete(table_, Second::diagonal)) {
      moments_ = std::move(*moments);
      complete_rows_ = table_;
      return;
    }
    const Fingerprints fingerprints(table_);
    weights_ = weights_without_blank_rows(table_, fingerprints);
    table_.weights = weights_.data();
    moments_ = observed_moments({table_});
    Indices complete;
    for (Index row = 0; row < table_.rows; ++row) {
      if (fingerprints.rows[row] == Fingerprints::kComplete && weights_[row] > 0)
        complete.push_back(row);
    }
    if (length(complete) > table_.columns)
      complete_rows_ = select_rows(table_, std::move(complete));
  }

  bool may_prune(const Table& table) const {
    return options_.pruning.value_or(options_.components >= kFewestPrunedComponents &&
                                     table.columns * (options_.factors + 2) >= 64 &&
                                     table.rows >= 1000);
  }

  // Evaluates every component, and returns the kind of pass to go on with.
  Pass survey(State& state) const {
    if (may_prune(state.em.table)) {
      state.em.supports.resize(state.em.table.rows);
      state.evaluate(Pass::searching);
      const Em::Statistics& found = state.statistics;
      const double missed = found.exact_log_likelihood - found.evaluation.log_likelihood;
      if (options_.pruning || missed < kLargestTruncation) return Pass::pruned;
    }
    state.evaluate(Pass::exact);
    return Pass::exact;
  }

  void renew_prior(State& state) {
    if (prior_is_fixed_) return;
    problem_.prior = estimate_prior(problem_.prior.strength, problem_.row_weight, problem_.variance,
                                    state.parameters, state.statistics.components);
    state.em.apply_prior(state.parameters, state.statistics);
  }

  State resume(Parameters parameters) {
    // Which columns are constant is for these rows to say.
    const auto varying = problem_.centring.scale.array();
    for (factor::Parameters& component : parameters.components) {
      const auto noise = component.noise_variance.array();
      component.noise_variance = (noise > 0).select(noise * varying, problem_.variance);
      component.loadings.array().colwise() *= varying;
      revive_factors(component, random_);
      component.mean = (varying > 0).select(component.mean, moments_.mean);
    }
    for (double& degrees : parameters.degrees_of_freedom) {
      degrees = options_.degrees_of_freedom.value_or(std::isinf(degrees) ? kFirstDegrees : degrees);
    }
    const auto within = problem_.prior.within.array();
    const bool foreign =
        ((within > 0) != (varying > 0) || within > 100 * problem_.variance.array()).any();
    if (foreign) prior_is_fixed_ = false;
    State state{{table_, &problem_, Pass::exact, {}}, std::move(parameters), {}};
    pass_ = survey(state);
    renew_prior(state);
    return state;
  }

  // One Gaussian component is factor analysis, whose own solver is far surer than EM.
  State one_gaussian() {
    factor::Options options;
    options.factors = options_.factors;
    options.seed = random_.below(Index{1} << 62);
    factor::Fit fit = factor::fit_rows(table_, options);
    return resume({Vector::Ones(1), {std::move(fit.parameters)}, Vector::Constant(1, kInfinity)});
  }

  Indices search_rows() {
    const Index wanted = std::max(30 * (options_.factors + 2) * options_.components,
                                  std::min<Index>(8000, 2'000'000 / table_.columns));
    const Index count = 2 * wanted > counted_rows(table_) ? table_.rows : wanted;
    Indices rows = *sample_rows(table_, count, 1, random_).selection;
    rows.insert(rows.end(), distinct_.begin(), distinct_.end());
    std::sort(rows.begin(), rows.end());
    rows.erase(std::unique(rows.begin(), rows.end()), rows.end());
    return rows;
  }

  State search() {
    const double degrees = options_.degrees_of_freedom.value_or(kFirstDegrees);
    if (options_.components == 1 && options_.factors > 0 && std::isinf(degrees) &&
        options_.noise != Noise::isotropic) {
      return one_gaussian();
    }
    Table sample = select_rows(table_, search_rows());
    Matrix cells;
    Vector weights;
    // Scattered rows of a table that is stored by columns are slow to read again and again.
    if (!table_.stored_by_rows() && sample.size() <= kMostCopiedCells) {
      sample = copy_table(sample, cells, weights);
    }
    State state = start_from_kmeans(sample, problem_,
                                    {options_.components, options_.factors, degrees}, random_);
    for (int step = 1; step < kLabelledSteps; ++step) {
      renew_prior(state);
      state.step(Pass::labelled);
    }
    renew_prior(state);
    state.parameters = state.em.update(state.parameters, state.statistics);
    const Pass pass = survey(state);
    const double rough = 3 * tolerance_;
    state.climb(pass, {rough, kStepsBeforeMoves});
    replace_collapsed(state, pass, random_);
    const bool moves = options_.moves && options_.components > 1;
    const bool sampled = sample.rows < counted_rows(table_);
    problem_.on_sample = sampled;
    if (moves) make_moves(state, pass, rough, random_, [&] { renew_prior(state); });
    problem_.on_sample = false;
    renew_prior(state);

    const bool reviews = moves && sampled;
    state.em = {table_, &problem_, Pass::exact, Supports(reviews ? table_.rows : 0)};
    pass_ = survey(state);
    if (reviews) review_moves(state, pass_, tolerance_, random_);
    if (pass_ == Pass::exact) state.em.supports = {};
    return state;
  }

  // Overlapping clusters move slowly but far. Where steps are cheap, look further ahead, though not
  // for gains of less than a thousandth in the total.
  double horizon() const {
    const double per_component = 2.0 * table_.columns * (options_.factors + 2) + 100;
    const double step_work = counted_rows(table_) * (options_.components + 3) * per_component;
    const double useful = 1e3 * tolerance_ * moments_.weight / problem_.row_weight;
    return std::clamp(std::min(6e9 / step_work, useful), kShortHorizon, 200.0);
  }

  Fit finish(State& state) {
    Fit fit;
    std::vector<double>& history = fit.summary.log_likelihoods;
    const Monitor<Parameters> record = [&](const std::function<Parameters()>& current) {
      fit.objectives.push_back(state.objective());
      return monitor_ && monitor_(current);
    };
    Stop& stop = fit.summary.stop;
    for (int recoveries = 0;;) {
      Index steps = options_.max_iterations - length(history);
      if (pass_ == Pass::pruned) steps = std::min(steps, kStepsBetweenSearches);
      const Summary part = state.climb(pass_, {tolerance_, steps, horizon()}, record);
      history.insert(history.end(), part.log_likelihoods.begin(), part.log_likelihoods.end());
      stop = part.stop;
      if (pass_ == Pass::pruned) {
        // Rows may have better components than those that they have met.
        const double bound = state.objective();
        pass_ = survey(state);
        const bool found_better = state.objective() - bound > 2 * tolerance_ + 4 * kSmallestShare;
        if (stop == Stop::converged && found_better) stop = Stop::iteration_limit;
      }
      if (stop == Stop::requested || length(history) == options_.max_iterations) break;
      // The start may have been outside the present constraints, which the first step imposes.
      if (stop == Stop::iteration_limit || (stop == Stop::stalled && history.size() == 1)) continue;
      if (!has_collapsed(state) || recoveries++ == kRecoveries) break;
      state.em.supports.resize(table_.rows);
      replace_collapsed(state, pass_, random_);
    }
    const Em::Statistics& last = state.statistics;
    history.back() = last.exact_log_likelihood;
    fit.objectives.back() = state.objective() + history.back() - last.evaluation.log_likelihood;
    fit.parameters = std::move(state.parameters);
    return fit;
  }

  Table table_;
  Vector weights_;                      // the table's, if it has holes
  std::optional<Table> complete_rows_;  // if there are enough to judge dependence by
  const Options& options_;
  Moments moments_;
  Random random_;
  Indices distinct_;
  Problem problem_;
  bool prior_is_fixed_;
  double tolerance_;
  Pass pass_ = Pass::exact;  // for the state that is on all the rows
  Monitor<Parameters> monitor_;
};

}  // namespace

Fit fit(const Table& table, const Options& options, const Monitor<Parameters>& monitor) {
  return MixtureFitter(table, options, monitor).run();
}

}  // namespace loadstone::mixture
