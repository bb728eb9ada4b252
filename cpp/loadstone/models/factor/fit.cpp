#include "loadstone/models/factor/fit.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/data/dependence.hpp"
#include "loadstone/data/holes.hpp"
#include "loadstone/emission/factor/orientation.hpp"
#include "loadstone/models/factor/em.hpp"
#include "loadstone/models/factor/incomplete.hpp"
#include "loadstone/models/factor/least_squares.hpp"
#include "loadstone/models/factor/restarts.hpp"
#include "loadstone/models/factor/row_details.hpp"
#include "loadstone/models/factor/scaling.hpp"
#include "loadstone/models/factor/selection.hpp"
#include "loadstone/models/factor/starts.hpp"
#include "loadstone/solver/starts.hpp"

namespace loadstone::factor {
namespace {

void check_counts(const Options& options, Index p) {
  const Index q = options.factors.value_or(1);
  if (std::min({q, options.starts.value_or(1), options.rule.max_iterations}) < 1 || q > p) {
    throw std::invalid_argument("A count among the factor analysis's options is out of range.");
  }
}

bool is_newton(const Options& options) {
  return options.method == Method::likelihood && options.solver == Solver::automatic;
}

// Floats are for one table, which can be read again, and for the solver that knows when to.
Precision precision_for(const Source& source, const Options& options) {
  return is_newton(options) && source.table() && options.rule.tolerance >= 1e-10 ? Precision::single
                                                                                 : Precision::full;
}

class Fitter {
 public:
  Fitter(const Moments& moments, const std::optional<Source>& source, const Options& options,
         const Monitor<Parameters>& monitor, const RowDetails* details = nullptr)
      : scaling_(moments),
        details_(details),
        source_(source),
        options_(options),
        correlation_(moments, source),
        random_(options.seed) {
    if (correlation_.size() == 0) throw std::invalid_argument("Every column of X is constant.");
    if (source && precision_for(*source, options) == Precision::single) correlation_.allow_floats();
    dependence_ = analyse_dependence(correlation_);
    monitor_ = converting<Standardised>(
        monitor, [this](Standardised model) { return on_data_scale(std::move(model)); });
  }

  Fit run() {
    Ascent ascent = first_ascent();
    Fit fit = options_.method != Method::likelihood ? by_other_method(ascent)
              : options_.solver == Solver::em       ? by_em(ascent)
                                                    : by_newton(ascent);
    const Index p = correlation_.size();
    fit.beats_independence = options_.factors
                                 ? beats_independence(fit.summary.log_likelihood(), p, p,
                                                      ascent.factors, correlation_.weight())
                                 : choice_.any;
    const double jacobian = scaling_.log_jacobian(Vector::Ones(scaling_.deviations().size()));
    for (double& log_likelihood : fit.summary.log_likelihoods) log_likelihood += jacobian;
    // With a handful of rows, columns match by chance.
    if (dependence_) {
      fit.dependent_columns = dependence_->sets;
    } else if (correlation_.rows() > 4) {
      fit.dependent_columns = find_copies(ascent.spectrum.images());
    }
    fit.dependent_columns = in_columns_of(correlation_, fit.dependent_columns);
    if (correlation_.refined_moments()) fit.moments = std::move(*correlation_.refined_moments());
    return fit;
  }

  // The choice alone, and its dispersion.
  Choice choose() {
    Ascent ascent = choosing_ascent();
    choice_.dispersion = dispersion(ascent, correlation_, random_);
    return choice_;
  }

 private:
  // Of the columns that vary.
  Vector deviations() const { return scaling_.deviations()(scaling_.varying()); }

  // Joreskog's start where the inverse is known. Otherwise the first step finds principal axes.
  Vector usual_start(Index factors) const {
    const Index p = correlation_.size();
    if (options_.initial_noise_variance.size() > 0) {
      const Vector given = options_.initial_noise_variance(correlation_.columns());
      // A column that was constant when those were fitted starts as pure noise.
      return (given.array() > 0).select(given.cwiseQuotient(deviations().cwiseAbs2()), 1.0);
    }
    if (dependence_ && dependence_->unexplained.size() > 0) {
      return (1 - 0.5 * factors / p) * dependence_->unexplained;
    }
    return equal_uniquenesses(p, factors);
  }

  Ascent usual_ascent(Correlation& correlation, Index factors) {
    return start_at(usual_start(factors), correlation, factors, options_.min_uniqueness,
                    random_.split());
  }

  // Where every product is a pass over many rows, a sample of them does the early work.
  Ascent sampled_ascent(Index factors) {
    const Table* table = correlation_.is_stored() ? nullptr : source_->table();
    const double density = table ? table->density : 1;
    const auto rows =
        static_cast<Index>(std::max<Index>(2000, 40 * factors) / std::max(density, 1e-6));
    if (!table || table->rows < 4 * rows) {
      return usual_ascent(correlation_, factors);
    }
    Correlation sample = correlation_.of_sample(sample_rows(*table, rows, 16, random_));
    Ascent ascent = usual_ascent(sample, factors);
    if (options_.factors) {
      ascent.climb({0.1, 6});
    } else {
      select_factors(ascent, sample, random_);
    }
    ascent.summary = {};
    ascent.spectrum.rebase(correlation_);
    return ascent;
  }

  Ascent ascent_for(Index factors) {
    if (!is_newton(options_) || !suits_scout(correlation_, factors)) return sampled_ascent(factors);
    return scouted_start({given_loadings(factors), usual_start(factors)}, correlation_, factors,
                         options_.min_uniqueness, options_.rule, random_.split());
  }

  // Standardised. It is empty if none are given.
  Matrix given_loadings(Index factors) const {
    if (options_.initial_loadings.size() == 0) return {};
    return deviations().cwiseInverse().asDiagonal() *
           options_.initial_loadings(correlation_.columns(), Eigen::seqN(0, factors));
  }

  Ascent choosing_ascent() {
    const Stage stage = Stage::unless_in_one("counting factors");
    Ascent ascent = sampled_ascent(1);
    if (options_.reliabilities.size() > 0) {
      choice_ =
          select_factors(correlation_, options_.reliabilities, options_.min_uniqueness, random_);
    } else {
      choice_ = details_ ? select_factors(ascent, correlation_, *details_, random_)
                         : select_factors(ascent, correlation_, random_);
    }
    return ascent;
  }

  Ascent first_ascent() {
    if (options_.factors) {
      const Stage stage = Stage::unless_in_one("starting");
      return ascent_for(std::min(*options_.factors, correlation_.size()));
    }
    Ascent ascent = choosing_ascent();
    ascent.factors = choice_.factors;
    if (!correlation_.is_stored()) return ascent;
    // Starting afresh is cheap here, and gives what asking for this number would.
    random_ = Random(options_.seed);
    return ascent_for(ascent.factors);
  }

  Fit by_newton(Ascent& ascent) {
    {
      const Stage stage = Stage::unless_in_one("fitting");
      ascent.climb(options_.rule, monitor_);
    }
    Fit fit;
    Vector centre = usual_start(ascent.factors);
    if (centre.minCoeff() == centre.maxCoeff()) {
      // Such a start says nothing of the features. The first solution does, but for its extremes.
      centre = ascent.spectrum.uniquenesses().cwiseMax(0.1 * ascent.spectrum.uniquenesses().mean());
    }
    fit.restarted =
        !is_still_at_maximum(ascent) &&
        restart(ascent, correlation_, centre, {options_.starts, options_.rule}, random_, monitor_);
    if (ascent.summary.stop == Stop::converged && correlation_.is_stored() &&
        correlation_.error() == 0 &&
        ascent.factors <= std::max(1500.0 / correlation_.size(), correlation_.rows() / 400)) {
      // Steps are cheap here, or cheap beside the pass over the rows, and a few more take the
      // parameters to their last digits.
      const Index taken = length(ascent.summary.log_likelihoods);
      ascent.climb(
          {options_.rule.tolerance * 1e-12, std::min(taken + 3, options_.rule.max_iterations)});
      ascent.summary.stop = Stop::converged;
    }
    fit.parameters = on_data_scale(ascent.model());
    fit.summary = ascent.summary;
    return fit;
  }

  // Whether a warm start has ended about where it began. A maximum that the new rows have moved by
  // less than its sampling error is the same one, and the last fit has searched for others.
  bool is_still_at_maximum(const Ascent& ascent) const {
    if (options_.initial_loadings.size() == 0 || options_.starts) return false;
    const Vector start = usual_start(ascent.factors);
    const auto before = start.array(), now = ascent.spectrum.uniquenesses().array();
    const double change = (2 * (now - before) / (now + before + 0.02)).square().mean();
    return ascent.summary.stop == Stop::converged && change < 0.5 / correlation_.weight();
  }

  Standardised em_start(const Ascent& ascent, bool first) const {
    Standardised model = ascent.model();
    if (first && options_.initial_loadings.size() > 0) {
      model.loadings = given_loadings(ascent.factors);
      model.uniquenesses = usual_start(ascent.factors).cwiseMax(options_.min_uniqueness);
      return model;
    }
    // EM never revives a factor whose loadings are zero.
    for (Index k = 0; k < ascent.factors; ++k) {
      if (ascent.spectrum.values()[k] > 1) continue;
      model.loadings.col(k) =
          0.1 * model.uniquenesses.cwiseProduct(ascent.spectrum.vectors().col(k));
    }
    return model;
  }

  Fit by_em(const Ascent& first) {
    const Stage stage = Stage::unless_in_one("fitting");
    CorrelationEm em{correlation_, options_.min_uniqueness};
    const auto attempt = [&](Index start) {
      Standardised model =
          start == 0
              ? em_start(first, true)
              : em_start(start_at(perturbed(first.spectrum.uniquenesses(), random_), correlation_,
                                  first.factors, options_.min_uniqueness, random_.split()),
                         false);
      Fit fit;
      fit.summary = run_em(em, model, options_.rule, monitor_);
      fit.parameters = on_data_scale(std::move(model));
      return fit;
    };
    return best_of_starts(options_.starts.value_or(1), attempt, [](const Fit& a, const Fit& b) {
      return a.summary.log_likelihood() > b.summary.log_likelihood();
    });
  }

  // From the first start, and from the maximum of the likelihood near it.
  Fit by_other_method(Ascent& ascent) {
    const Stage stage = Stage::unless_in_one("fitting");
    const auto extract =
        options_.method == Method::least_squares ? by_least_squares : by_decomposition;
    const bool cheap = ascent.spectrum.is_whole();
    const auto attempt = [&](Index start) {
      if (start == (cheap ? 1 : 0)) ascent.climb({1e-3, 10});
      Standardised model = em_start(ascent, start == 0);
      if (start > 1) model.uniquenesses = perturbed(model.uniquenesses, random_).cwiseMin(1.0);
      return extract(correlation_, model, options_.min_uniqueness, options_.rule, monitor_);
    };
    const auto beats = [&](const Extraction& a, const Extraction& b) {
      return a.loss < b.loss - 1e-10 * correlation_.size();
    };
    Extraction best = best_of_starts(options_.starts.value_or(cheap ? 2 : 1), attempt, beats);
    Fit fit;
    fit.parameters = on_data_scale(std::move(best.model));
    fit.summary = std::move(best.summary);
    return fit;
  }

  Parameters on_data_scale(Standardised model) const {
    const Index p = correlation_.size(), q = options_.factors.value_or(model.loadings.cols());
    // Constant columns can leave room for fewer factors than were asked for.
    if (model.loadings.cols() < q) model.loadings.conservativeResizeLike(Matrix::Zero(p, q));
    Parameters parameters = scaling_.on_data_scale(
        {Vector::Zero(p), std::move(model.loadings), std::move(model.uniquenesses)});
    if (options_.method == Method::likelihood) {
      orient(parameters);
    } else {
      orient(parameters, scaling_.standardiser().scale.cwiseAbs2());
    }
    return parameters;
  }

  Scaling scaling_;
  const RowDetails* details_;
  const std::optional<Source>& source_;
  const Options& options_;
  Correlation correlation_;
  Random random_;
  std::optional<Dependence> dependence_;
  Monitor<Standardised> monitor_;
  Choice choice_;
};

// The moments, and what else the choice of the number of factors needs if it is to be made. Returns
// nothing as soon as a cell turns out not to be finite.
std::optional<RowDetails> read_if_complete(const Source& source, const Options& options) {
  const Stage stage = Stage::unless_in_one("computing moments");
  const Second second = second_for(source, options);
  // Without a search for dependent columns, nothing would show that floats have hidden one.
  const Precision precision =
      source.table() && can_analyse_dependence(source.columns(), source.counted_rows())
          ? precision_for(source, options)
          : Precision::full;
  if (!options.factors) return details_if_complete(source, second, precision);
  std::optional<RowDetails> details;
  if (std::optional<Moments> moments = moments_if_complete(source, second, precision)) {
    details.emplace().moments = std::move(*moments);
  }
  return details;
}

std::optional<Fit> fit_if_complete(const Source& source, const Options& options,
                                   const Monitor<Parameters>& monitor) {
  std::optional<RowDetails> details = read_if_complete(source, options);
  if (!details) return std::nullopt;
  Fit fit = Fitter(details->moments, source, options, monitor, &*details).run();
  if (!fit.moments.has_covariance() || !details->moments.has_covariance()) {
    fit.moments = std::move(details->moments);
  }
  return fit;
}

Choice choose_for_filled_rows(const Source& source, const Options& options) {
  const Stage stage = Stage::unless_in_one("counting factors");
  const Source rows = source.keeping(Keep::observed);
  const Vector means = observed_moments({rows}).mean;
  const std::optional<Source> filled = rows.filled(means);
  const RowDetails details = details_if_complete(*filled, second_for(*filled, options)).value();
  return Fitter(details.moments, filled, options, {}, &details).choose();
}

}  // namespace

Second second_for(const Source& source, const Options& options) {
  const Index width = options.factors ? spectrum_width(*options.factors) : options.unknown_width;
  return worth_storing(source, width) ? Second::full : Second::diagonal;
}

Fit fit_rows(const Source& source, const Options& options, const Monitor<Parameters>& monitor) {
  check_counts(options, source.columns());
  if (std::optional<Fit> fit = fit_if_complete(source, options, monitor)) return std::move(*fit);
  if (options.method != Method::likelihood) {
    observed_moments({source});  // which throws unless the trouble is holes
    throw std::invalid_argument("Only maximum likelihood fits rows with holes.");
  }
  if (options.factors) return fit_incomplete(source, options, std::nullopt, monitor);
  Options informed = options;
  const Choice filled = informed.filled_choice = choose_for_filled_rows(source, options);
  Fit fit = fit_incomplete(source, informed, std::nullopt, monitor);
  if (filled.reduced && !filled.any) fit.beats_independence = false;
  return fit;
}

Fit fit_moments(const Moments& moments, const std::optional<Source>& source, const Options& options,
                const Monitor<Parameters>& monitor) {
  check_counts(options, moments.mean.size());
  if (options.reliabilities.size() > 0) {
    require_columns(options.reliabilities.size(), moments.mean.size());
  }
  return Fitter(moments, source, options, monitor).run();
}

Index count_factors(const Moments& moments, const std::optional<Source>& source,
                    std::uint64_t seed) {
  const Stage stage = Stage::unless_in_one("counting factors");
  // A fit that ends at its first step, so that there is no second path to the number.
  Options options;
  options.starts = 1;
  options.rule.max_iterations = 1;
  options.seed = seed;
  const Fit fit = source ? fit_rows(*source, options) : fit_moments(moments, source, options);
  return fit.parameters.factors();
}

}  // namespace loadstone::factor
