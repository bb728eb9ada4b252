#include "loadstone/models/mixture/fit.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/data/dependence.hpp"
#include "loadstone/data/distinct.hpp"
#include "loadstone/data/holes.hpp"
#include "loadstone/data/sampling.hpp"
#include "loadstone/models/factor/fit.hpp"
#include "loadstone/models/mixture/moves.hpp"
#include "loadstone/models/mixture/start.hpp"
#include "loadstone/solver/starts.hpp"

namespace loadstone::mixture {
namespace {

class MixtureFitter {
 public:
  MixtureFitter(const Source& source, const Options& options, const Monitor<Parameters>& monitor)
      : source_(source), options_(options), random_(options.seed) {
    measure_columns();
    const Indices varying = varying_columns(moments_);
    if (varying.empty()) throw std::invalid_argument("Every column of X is constant.");
    settings_->centring = {moments_.mean, Vector::Zero(source.columns())};
    settings_->centring.scale(varying).setOnes();
    settings_->variance = moments_.variance.cwiseProduct(settings_->centring.scale);
    settings_->row_weight = problem_.row_weight = std::min(1.0, moments_.weight / rows_);
    settings_->noise = options.noise;
    settings_->ridge = options.ridge;
    settings_->fits_degrees = !options.degrees_of_freedom;
    settings_->prior = options.initial_prior.value_or(
        Prior{0, settings_->variance, Vector::Ones(source.columns())});
    settings_->prior.strength = options.noise_prior * problem_.row_weight;
    prior_is_fixed_ = options.initial_prior.has_value();

    const double parameters = options.components * length(varying) * (options.factors + 2.0);
    // Were it to fall in step with the rows, the time would grow with their square.
    const double rows = std::sqrt(1e5 * std::max(moments_.weight, 1e5));
    tolerance_ = options.tolerance.value_or(std::max(1e-4, 0.2 * parameters / (2 * rows)));
    monitor_ = converting<Mixture>(monitor, oriented_parameters);
  }

  Fit run() {
    const auto attempt = [&](Index) {
      settings_->shrinkage = {{}, 0, 1};
      problem_.precision = usual_precision();
      State state = options_.initial ? resume(*options_.initial) : search();
      prior_is_fixed_ = true;
      shrink_scarce_columns(state);
      return finish(state);
    };
    Fit best = best_of_starts(
        options_.initial ? 1 : options_.starts, attempt,
        [](const Fit& a, const Fit& b) { return a.objectives.back() > b.objectives.back(); });
    best.prior = settings_->prior;
    best.ties = settings_->ties;
    best.weight = moments_.weight;
    for (const Indices& set : find_dependence()) {
      // Clusters that lie very far apart make all columns look alike.
      const Index j = set.back();
      if (best.prior.within[j] > 1e-6 * settings_->variance[j])
        best.dependent_columns.push_back(set);
    }
    return best;
  }

 private:
  bool has_vast_count() const {
    return options_.components >= kPolicy.vast_components &&
           1.0 * options_.components * rows_ * source_.columns() >= kPolicy.vast_cells;
  }
  bool has_factors() const { return options_.covariance == Covariance::factors; }

  Mixture with_emission(Parameters parameters) const {
    return has_factors() ? mixture_of<emission::FactorEmission>(std::move(parameters), settings_)
                         : mixture_of<emission::FullEmission>(std::move(parameters), settings_);
  }

  void measure_columns() {
    std::optional<Moments> complete = moments_if_complete(source_, Second::diagonal);
    has_holes_ = !complete;
    if (has_holes_) source_ = source_.keeping(Keep::observed);
    moments_ = complete ? ObservedMoments{std::move(*complete), {}} : observed_moments({source_});
    rows_ = source_.counted_rows();
  }

  // Once, for all the starts. The sample must be the same whatever the source.
  void find_ties(const std::function<Table()>& sample) {
    if (settings_->ties.grid.size() > 0) return;
    settings_->ties = Ties::none(source_.columns());
    if (options_.noise_prior == 0) return;
    const Stage stage("finding tied values");
    emission::MeasuredTies measured =
        emission::measure_ties(source_, sample(), varying_columns(moments_), problem_.row_weight);
    settings_->ties = std::move(measured.ties);
    // Otherwise a rare flag would be a huge distance to k-means.
    settings_->variance += measured.mean_variance;
    if (!prior_is_fixed_) settings_->prior.within = settings_->variance;
  }

  // All the rows, or of a stream a few times as many as a search takes.
  const Table& rows_at_hand() {
    if (source_.table()) return *source_.table();
    if (!at_hand_) at_hand_ = source_.take(ranks_at_hand());
    return *at_hand_;
  }

  Indices ranks_at_hand() const {
    Random random(options_.seed + 1);
    const auto most = static_cast<Index>(kPolicy.copied_cells / source_.columns());
    return sample_ranks(
        rows_, std::max(search_size(), std::min(kPolicy.review_samples * search_size(), most)), 1,
        random);
  }

  std::vector<Indices> find_dependence() {
    const Stage stage("checking columns");
    if (!has_holes_) return dependent_columns(rows_at_hand(), source_);
    const Table complete = RowFilter{Keep::complete, {}}.of(rows_at_hand());
    if (counted_rows(complete) <= complete.columns) return {};
    return dependent_columns(complete, source_);
  }

  bool may_prune(const Source& source) const {
    return options_.pruning.value_or(options_.components >= kPolicy.pruned_components &&
                                     source.columns() * (options_.factors + 2) >=
                                         kPolicy.pruned_work);
  }

  // Evaluates every component, and returns the kind of pass to go on with.
  Pass survey(State& state) const {
    if (may_prune(state.em.source)) {
      if (state.em.source.table()) state.em.supports.resize(state.em.table().rows);
      state.evaluate(Pass::searching);
      const Em::Statistics& found = state.statistics;
      const double missed = found.exact_log_likelihood - found.evaluation.log_likelihood;
      if (options_.pruning || missed < kPolicy.largest_truncation) return Pass::pruned;
    }
    state.evaluate(Pass::exact);
    return Pass::exact;
  }

  void renew_prior(State& state, bool spares_tight = false) {
    if (prior_is_fixed_) return;
    const auto& sums = state.statistics.sums.as<emission::GaussianStatistics>();
    settings_->prior = gaussians_of(state.mixture).estimate_prior(sums, spares_tight);
    state.em.apply_prior(state.mixture, state.statistics);
  }

  // Tight components shed other rows as the prior lets them narrow, which lowers it further.
  void settle_prior(State& state) {
    const Stage stage("fitting");
    for (int round = 0; round < kPolicy.prior_rounds; ++round) {
      const Vector before = settings_->prior.pseudo_squares();
      renew_prior(state, true);
      if (!(settings_->prior.pseudo_squares().array() < kPolicy.prior_drop * before.array()).any())
        return;
      state.climb(pass_, {tolerance_, kPolicy.prior_steps});
    }
  }

  // Only for the last climb, since it slows EM down. Each component is taken to have an equal share
  // of the rows, so that the penalty does not depend on the labels.
  void shrink_scarce_columns(State& state) {
    if (!has_factors() || options_.factors == 0 || options_.noise_prior == 0) return;
    const double rows_each = moments_.weight / problem_.row_weight / options_.components;
    settings_->shrinkage = {moments_.shares, rows_each, options_.factors};
    state.em.apply_prior(state.mixture, state.statistics);
  }

  State resume(Parameters parameters) {
    const Stage stage("choosing a start");
    find_ties([&] { return source_.table() ? source_.take(ranks_at_hand()) : rows_at_hand(); });
    // Which columns are constant is for these rows to say.
    const auto varying = settings_->centring.scale.array();
    for (factor::Parameters& component : parameters.components) {
      const auto noise = component.noise_variance.array();
      component.noise_variance = (noise > 0).select(noise * varying, settings_->variance);
      component.loadings.array().colwise() *= varying;
      component.mean = (varying > 0).select(component.mean, moments_.mean);
    }
    for (double& degrees : parameters.degrees_of_freedom) {
      degrees = options_.degrees_of_freedom.value_or(std::isinf(degrees) ? kPolicy.first_degrees
                                                                         : degrees);
    }
    const auto within = settings_->prior.within.array();
    const bool foreign =
        ((within > 0) != (varying > 0) || within > 100 * settings_->variance.array()).any();
    if (foreign) prior_is_fixed_ = false;
    State state{{source_, &problem_, Pass::exact, {}}, with_emission(std::move(parameters)), {}};
    gaussians_of(state.mixture).conform(random_);
    pass_ = survey(state);
    renew_prior(state, true);
    return state;
  }

  // One Gaussian component is factor analysis, whose own solver is far surer than EM.
  State one_gaussian() {
    factor::Options options;
    options.factors = options_.factors;
    options.seed = random_.below(Index{1} << 62);
    factor::Fit fit = factor::fit_rows(source_, options);
    return resume({Vector::Ones(1), {std::move(fit.parameters)}, Vector::Constant(1, kInfinity)});
  }

  Index search_size() const {
    const factor::Parameters shape{{}, Matrix::Zero(source_.columns(), options_.factors), {}};
    const Index each = with_emission({{}, {shape}, {}}).emission->rows_wanted();
    const Index wanted =
        std::max(each * options_.components,
                 std::min<Index>(kPolicy.sample_rows, kPolicy.sample_cells / source_.columns()));
    return kPolicy.least_thinning * wanted > rows_ ? rows_ : wanted;
  }

  static Indices joined(const Indices& a, const Indices& b) {
    Indices both;
    std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
    return both;
  }

  // From a stream, the same pass fetches the rows at hand.
  Table take_for_search(const Indices& ranks) {
    if (source_.table() || at_hand_) return source_.take(ranks);
    const Indices all = joined(ranks, ranks_at_hand());
    at_hand_ = source_.take(all);
    Indices places;
    for (Index rank : ranks) {
      places.push_back(std::lower_bound(all.begin(), all.end(), rank) - all.begin());
    }
    return select_rows(*at_hand_, std::move(places));
  }

  // A large pruned fit is rough enough for floats.
  Precision usual_precision() const {
    const bool is_large = options_.components >= kPolicy.float_components &&
                          source_.columns() >= kPolicy.float_columns;
    return is_large && has_factors() && !has_holes_ && options_.pruning.value_or(true) &&
                   tolerance_ >= kPolicy.float_tolerance
               ? Precision::single
               : Precision::full;
  }

  Table search_rows() {
    const Index count = options_.components;
    const WeightedSample picked(source_, search_size(), random_);
    const Table sample = picked.reweighted(take_for_search(picked.ranks));
    if (length(distinct_rows(sample, count)) == count) return sample;
    const Indices distinct = distinct_rows(source_, count);
    if (length(distinct) < count) {
      throw std::invalid_argument("n_components=" + std::to_string(count) + " is more than the " +
                                  std::to_string(length(distinct)) + " distinct rows of X.");
    }
    return source_.take(joined(picked.ranks, distinct));
  }

  // Moves need the rows and their supports in memory.
  void with_rows_at_hand(State& state, const std::function<void(Pass)>& move) {
    const Stage stage("moving components");
    const Table& rows = rows_at_hand();
    state.em = {rows, &problem_, Pass::exact, Supports(rows.rows)};
    pass_ = survey(state);
    move(pass_);
    if (source_.is_stream()) {
      turn_to_all_rows(state);
    } else if (pass_ == Pass::exact) {
      state.em.supports = {};
    }
  }

  void turn_to_all_rows(State& state) {
    const Stage stage("fitting");
    state.em = {source_, &problem_, Pass::exact, {}};
    pass_ = survey(state);
  }

  // Large full covariances learn a sample by heart, and then no move can tell a poor labelling from
  // a good one. A mixture with a few factors can, and is far quicker.
  bool is_guided() const {
    return !has_factors() && options_.moves && options_.components > 1 &&
           source_.columns() >= kPolicy.guided_columns;
  }

  Parameters guide_for(const Table& sample) {
    const Parameters centres = kmeans_guide(sample, *settings_, options_.components, random_);
    if (!is_guided()) return centres;
    Options few;
    few.components = options_.components;
    few.factors = kPolicy.guide_factors;
    few.max_iterations = 1;
    few.seed = random_.below(Index{1} << 62);
    try {
      return fit(sample, few).parameters;
    } catch (const NotFinite&) {
      return centres;  // a column is blank in the sample
    }
  }

  State search() {
    const double degrees = options_.degrees_of_freedom.value_or(kPolicy.first_degrees);
    if (options_.components == 1 && options_.factors > 0 && std::isinf(degrees) &&
        options_.noise != Noise::isotropic && has_factors()) {
      return one_gaussian();
    }
    const Stage stage("choosing a start");
    Table sample = search_rows();
    // Scattered rows of a table that is stored by columns are slow to read again and again.
    if (!sample.stored_by_rows() && sample.size() <= kPolicy.copied_cells)
      sample = copy_table(sample);
    find_ties([&] { return sample; });
    problem_.reports_likelihood = false;
    Parameters guide = guide_for(sample);
    Mixture first = with_emission(guide);
    gaussians_of(first).degrees_of_freedom.setConstant(degrees);
    gaussians_of(first).start(options_.factors, random_);
    State state = start_from(std::move(first),
                             mixture_of<emission::FactorEmission>(std::move(guide), settings_),
                             sample, problem_);
    for (int step = 1; step < kPolicy.labelled_steps; ++step) {
      renew_prior(state);
      state.step(Pass::labelled);
    }
    renew_prior(state);
    state.mixture = state.em.update(state.mixture, state.statistics);
    const bool is_vast = has_vast_count() && may_prune(sample);
    if (is_vast) state.evaluate(Pass::pruned);
    const Pass pass = is_vast ? Pass::pruned : survey(state);
    const double rough = kPolicy.roughness * tolerance_;
    state.climb(pass, {rough, kPolicy.steps_before_moves});
    replace_collapsed(state, pass, random_);
    const bool moves = options_.moves && options_.components > 1;
    const bool sampled = sample.rows < rows_;
    problem_.on_sample = sampled;
    const Index wanted = options_.components * state.mixture.emission->rows_wanted();
    if (moves && !(is_guided() && rows_ < wanted)) {
      const Stage moving("moving components");
      MoveRule rule = usual_move_rule(state, rough);
      // Where many components only share out one cloud, moves gain little more than steps do.
      if (!has_separate_clusters(state)) {
        if (is_vast) rule.most_moves = 1;
        if (problem_.precision == Precision::single) rule.last_batch = kPolicy.large_last_batch;
      }
      make_moves(state, pass, rule, random_, [&](State& now) { renew_prior(now); });
    }
    problem_.on_sample = false;
    renew_prior(state);

    problem_.seeks_strays = moves;
    if (moves && sampled) {
      with_rows_at_hand(state, [&](Pass kind) { review_moves(state, kind, tolerance_, random_); });
    } else if (pass == Pass::pruned && options_.components >= kPolicy.float_components &&
               source_.table() && source_.table()->rows == sample.rows) {
      state.em.source = source_;  // the same rows, whose supports stay good
      state.evaluate(pass_ = pass);
    } else {
      turn_to_all_rows(state);
    }
    for (Index k = 1; k < options_.components; ++k) {
      if (!adopt_strays(state)) break;
    }
    problem_.seeks_strays = false;
    settle_prior(state);
    problem_.reports_likelihood = true;
    return state;
  }

  // Gives the rows that lie far from every component one of their own, if that pays.
  bool adopt_strays(State& state) {
    Newcomer newcomer = fit_strays(state);
    if (newcomer.gain <= tolerance_ * moments_.weight) return false;
    const Stage stage("placing distant rows");
    State trial = state;
    if (trial.statistics.margins.isZero(0)) {
      if (source_.table()) trial.em.supports.resize(source_.table()->rows);
      trial.evaluate(Pass::searching);
    }
    if (!make_room(trial, std::move(newcomer))) return false;
    trial.em.supports = {};
    const Pass pass = survey(trial);
    trial.step(pass);
    // The present fit gets a step too. A stream's supports are the trial's until they are renewed.
    state.step(source_.table() || pass_ == Pass::exact ? pass_ : Pass::searching);
    if (trial.merit() < state.merit() + tolerance_) return false;
    state = std::move(trial);
    pass_ = pass;
    return true;
  }

  // Overlapping clusters move slowly but far. Where steps are cheap, look further ahead.
  double horizon() const {
    const double per_component = 2.0 * source_.columns() * (options_.factors + 2) + 100;
    const double step_work = rows_ * (options_.components + 3) * per_component;
    return std::clamp(kPolicy.horizon_work / step_work, kPolicy.short_horizon,
                      kPolicy.long_horizon);
  }

  Fit finish(State& state) {
    const Stage stage("fitting");
    Fit fit;
    std::vector<double>& history = fit.summary.log_likelihoods;
    const Monitor<Mixture> record = [&](const std::function<Mixture()>& current) {
      fit.objectives.push_back(state.objective());
      return monitor_ && monitor_(current);
    };
    Stop& stop = fit.summary.stop;
    for (int recoveries = 0;;) {
      Index steps = options_.max_iterations - length(history);
      if (pass_ == Pass::pruned) steps = std::min(steps, kPolicy.steps_between_searches);
      const Convergence part = state.climb(pass_, {tolerance_, steps, horizon()}, record);
      history.insert(history.end(), part.log_likelihoods.begin(), part.log_likelihoods.end());
      stop = part.stop;
      const bool is_last =
          stop != Stop::iteration_limit || length(history) == options_.max_iterations;
      if (is_last && !has_vast_count() && problem_.precision == Precision::single) {
        problem_.precision = Precision::full;
        if (pass_ == Pass::exact) state.evaluate(pass_);
      }
      // Rows may have better components than those that they have met.
      if (pass_ == Pass::pruned) pass_ = survey(state);
      if (stop == Stop::requested || length(history) == options_.max_iterations) break;
      // The start may have been outside the present constraints, which the first step imposes.
      if (stop == Stop::iteration_limit || (stop == Stop::stalled && history.size() == 1)) continue;
      if (!has_collapsed(state) || recoveries++ == kPolicy.recoveries) break;
      with_rows_at_hand(state, [&](Pass kind) { replace_collapsed(state, kind, random_); });
    }
    const Em::Statistics& last = state.statistics;
    history.back() = last.exact_log_likelihood;
    fit.objectives.back() = state.objective() + history.back() - last.evaluation.log_likelihood;
    fit.parameters = oriented_parameters(std::move(state.mixture));
    return fit;
  }

  Source source_;  // without blank rows
  Index rows_;     // that count
  bool has_holes_;
  std::optional<Table> at_hand_;
  const Options& options_;
  ObservedMoments moments_;  // with no shares if there are no holes
  Random random_;
  Problem problem_;
  SharedSettings settings_ = std::make_shared<emission::GaussianSettings>();
  bool prior_is_fixed_;
  double tolerance_;
  Pass pass_ = Pass::exact;  // for the state that is on all the rows
  Monitor<Mixture> monitor_;
};

}  // namespace

Fit fit(const Source& source, const Options& options, const Monitor<Parameters>& monitor) {
  if (std::min({options.components, options.starts, options.max_iterations}) < 1 ||
      options.factors < 0 || options.factors > source.columns()) {
    throw std::invalid_argument("A count among the mixture's options is out of range.");
  }
  return MixtureFitter(source, options, monitor).run();
}

double blur_cost(const Source& source, const Parameters& parameters, const Ties& ties) {
  const Problem problem;
  const auto settings = std::make_shared<emission::GaussianSettings>();
  settings->centring = Standardiser::centring(parameters.mean());
  settings->prior = {0, parameters.variance(), Vector::Ones(source.columns())};
  settings->ties = ties;
  return Em{source.keeping(Keep::observed), &problem, Pass::exact, {}}
      .accumulate(mixture_of<emission::FactorEmission>(parameters, settings))
      .penalty;
}

}  // namespace loadstone::mixture
