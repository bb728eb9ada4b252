#include "loadstone/models/factor/incomplete_problem.hpp"

#include "loadstone/emission/factor/orientation.hpp"
#include "loadstone/models/factor/quasi_newton.hpp"
#include "loadstone/models/factor/restarts.hpp"

namespace loadstone::factor {
namespace {

// EM is the safer step while it gains this much.
constexpr StoppingRule kFirstSteps{0.05, 10, 1};

// The moments of the rows and of a past together. The past counts as wholly observed.
ObservedMoments pooled_moments(const Source& rows, const std::optional<Past>& past) {
  if (!past) return observed_moments({rows});
  const Parameters& model = past->model;
  return observed_moments({rows, stand_in_for_columns(model.mean, model.variance(), past->weight)});
}

}  // namespace

bool is_localised(const Parameters& model) {
  const Vector squares = Posterior(model, model.mean).regression().rowwise().squaredNorm();
  return squares.cwiseProduct(model.noise_variance).maxCoeff() > kHighLeverage;
}

IncompleteProblem::IncompleteProblem(const Source& source, const Options& given,
                                     const std::optional<Past>& past)
    : options(given),
      rows(source),
      observed(pooled_moments(rows.rows(), past)),
      reflections(source.is_stream() ? rows.rows() : source),
      counted_rows((source.is_stream() ? rows.rows() : source).counted_rows()),
      scaling(observed),
      em{rows.rows(), scaling.standardiser(), options.min_uniqueness,
         past,        observed.shares,        observed.weight},
      varying(length(scaling.varying())),
      random(options.seed) {
  if (varying == 0) throw std::invalid_argument("Every column of X is constant.");
  if (past) em.past->model = scaling.standardised(past->model);
}

Parameters IncompleteProblem::on_data_scale(Parameters model) const {
  model = scaling.on_data_scale(std::move(model));
  orient(model);
  return model;
}

Parameters IncompleteProblem::as_start(Parameters model) {
  const auto noise = model.noise_variance.array();
  const Vector varies = (scaling.deviations().array() > 0).cast<double>();
  model.noise_variance =
      (noise > 0).select(noise, 1.0).max(options.min_uniqueness) * varies.array();
  revive_factors(model, random);
  return model;
}

// Means in the holes shrink a column's covariances by its observed share, and its variance too.
Parameters IncompleteProblem::filled_start(Index factors, bool may_restart) {
  Options rough;
  rough.factors = factors;
  if (!may_restart || options.starts == 1) rough.starts = 1;
  rough.rule = {1e-4, 12};
  rough.seed = options.seed;
  const Source source = rows.rows().filled(observed.mean);
  if (!filled_moments) {
    const bool has_stand_ins = source.parts().size() > 1;
    filled_moments =
        compute_moments(source, has_stand_ins ? Second::full : second_for(source, rough));
  }
  const Fit fit =
      fit_moments(*filled_moments,
                  filled_moments->has_covariance() ? std::nullopt : std::optional(source), rough);
  in_trouble = in_trouble || fit.restarted;
  Parameters model = scaling.standardised(fit.parameters);
  const Vector ridges = em.shrinkage(model.factors()).ridges(Vector::Ones(model.features()));
  model.loadings.array().colwise() /= (observed.shares + ridges / n()).array();
  const Eigen::ArrayXd common = model.loadings.rowwise().squaredNorm();
  model.loadings.array().colwise() *= (0.95 / common.max(0.95)).sqrt();
  model.noise_variance = 1 - common.min(0.95);
  return as_start(std::move(model));
}

Solution IncompleteProblem::climb(Parameters model, const StoppingRule& rule,
                                  const Monitor<Parameters>& monitor) const {
  RowEm::Statistics statistics = em.accumulate(model);
  StoppingRule first = kFirstSteps;
  first.max_iterations = std::min(first.max_iterations, rule.max_iterations);
  const bool em_only = options.solver == Solver::em || statistics.evaluation.seeks_fixed_point;
  Convergence summary = continue_em(em, model, statistics, em_only ? rule : first, monitor);
  if (!em_only && summary.stop != Stop::requested) {
    climb_quasi_newton(em, model, statistics, rule, summary, monitor);
  }
  return {std::move(model), std::move(summary), statistics.evaluation.objective};
}

void IncompleteProblem::try_reflections(Solution& best, StoppingRule rule) const {
  if (options.starts == 1 || options.solver == Solver::em) return;
  const Index count = reflections.size();
  rule = {std::min(rule.tolerance, 1e-4), 100};
  for (Index tried = 0, failures = 0; failures < count && tried < 3 * count; ++tried) {
    Solution next = climb(reflections.apply(tried % count, best.model), rule);
    failures = best.yield_to(std::move(next), rule.tolerance) ? 1 : failures + 1;
  }
}

}  // namespace loadstone::factor
