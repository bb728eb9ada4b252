#include "loadstone/models/mixture/online.hpp"

#include "loadstone/data/holes.hpp"
#include "loadstone/emission/gaussian/student.hpp"
#include "loadstone/models/factor/row_em.hpp"
#include "loadstone/models/mixture/gaussians.hpp"

namespace loadstone::mixture {
namespace {

Ties ties_of_batch(const Source& rows, const Indices& columns, double row_weight) {
  constexpr Index kSampledRows = 2000;
  Random random(0);
  return emission::measure_ties(rows, rows.sample(kSampledRows, 1, random), columns, row_weight)
      .ties;
}

}  // namespace

Fit step_online(const Source& batch, const Options& options, Memory memory) {
  const Parameters& model = *options.initial;
  const Source rows = batch.keeping(Keep::observed);
  const Moments moments = observed_moments(
      {rows, factor::stand_in_for_columns(model.mean(), model.variance(), memory.weight)});
  const Eigen::ArrayXd varied = model.components[0].noise_variance.cwiseSign();

  Problem problem;
  const auto settings = std::make_shared<emission::GaussianSettings>();
  settings->centring = {moments.mean,
                        standardiser_of(moments).scale.cwiseSign().cwiseMax(varied.matrix())};
  settings->variance = moments.variance.cwiseProduct(settings->centring.scale);
  settings->row_weight = problem.row_weight =
      std::min(1.0, rows.weight() / std::max<Index>(rows.counted_rows(), 1));
  settings->noise = options.noise;
  settings->fits_degrees = !options.degrees_of_freedom;
  settings->prior = *options.initial_prior;
  settings->prior.within = (varied > 0).select(settings->prior.within, settings->variance);
  settings->prior.strength = options.noise_prior * problem.row_weight;
  settings->ties = Ties::none(rows.columns());
  if (rows.counted_rows() == 0)
    return {model, {Stop::requested, {0}}, {0}, settings->prior, settings->ties, 0, {}};

  Indices old_columns, new_columns;
  for (Index j = 0; j < varied.size(); ++j) {
    if (settings->centring.scale[j] > 0) (varied[j] > 0 ? old_columns : new_columns).push_back(j);
  }
  const Vector& constants = model.components[model.occupied()[0]].mean;
  Ties ties = options.initial_ties ? *options.initial_ties : settings->ties;
  if (options.noise_prior > 0) {
    if (!options.initial_ties) ties = ties_of_batch(rows, old_columns, problem.row_weight);
    add_new_ties(ties, rows, new_columns, constants, memory.weight);
    settings->ties = ties;
  }
  Vector new_blur = Vector::Zero(varied.size());
  for (Index j : new_columns) new_blur[j] = settings->ties.variance(j, constants[j]);

  // The model's noise holds the prior already, but for what was forgotten, and for columns that
  // were constant until now.
  const Vector newly_due = settings->prior.pseudo_squares().array() * (1 - varied);
  settings->prior.strength *= memory.forgotten;
  Em em{rows, &problem, Pass::exact, {}};
  const Mixture mixture = mixture_of<emission::FactorEmission>(model, settings);
  Em::Statistics statistics = em.accumulate(mixture);
  auto& sums = statistics.sums.as<emission::GaussianStatistics>();
  for (Index k : model.occupied()) {
    const factor::Parameters& component = model.components[k];
    const double weight = memory.weight * model.weights[k];
    sums.components[k] += factor::sums_of({component, weight}, component).statistics;
    sums.components[k].squares += newly_due + weight * new_blur;
    statistics.sizes[k] = sums.components[k].weight;
    if (!settings->fits_degrees) continue;
    sums.log_scales[k] += weight * emission::mean_log_scale(model.degrees_of_freedom[k]);
  }
  const Evaluation& before = statistics.evaluation;
  return {oriented_parameters(em.update(mixture, statistics)),
          {Stop::requested, {before.log_likelihood}},
          {before.objective},
          settings->prior,
          std::move(ties),
          statistics.weight,
          {}};
}

}  // namespace loadstone::mixture
