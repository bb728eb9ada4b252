// EM for a mixture: one pass and one update.
//
// Each component is a factor model with weighted rows (factor/statistics.hpp). The M-step adds the
// pooling of the noise, its prior, and the degrees of freedom. Under heavy tails it also frees the
// mean a of the scales u, and divides the covariances by it; without that, scale and u would trade
// places at the slow rate p / (nu + p).
//
// The objective is the log-likelihood with tied cells blurred (blur.hpp), plus the prior.

#pragma once

#include "loadstone/data/source.hpp"
#include "loadstone/models/mixture/prior.hpp"
#include "loadstone/models/mixture/pruning.hpp"
#include "loadstone/models/mixture/strays.hpp"
#include "loadstone/solver/em.hpp"

namespace loadstone::mixture {

// What is being fitted, whatever the rows.
struct Problem {
  // For a component or two that are fitted to their own rows, apart from the others.
  Problem for_some_components() const {
    Problem problem = *this;
    if (noise == Noise::shared) problem.noise = Noise::held;
    problem.seeks_strays = false;
    return problem;
  }

  Standardiser centring;  // its scale is 1, or 0 for a constant column
  Vector variance;
  double row_weight = 1;  // what one row counts for, if weights are not counts
  Noise noise = Noise::diagonal;
  bool is_full = false;  // if so, `noise` says how whole covariances are pooled
  double ridge = 0;      // added to every variance after each step
  bool fits_degrees = false;
  bool on_sample = false;  // the rows are a sample of those to be fitted
  bool seeks_strays = false;
  // Without this, a pass gives the blurred log-likelihood for the true one, and is quicker.
  bool reports_likelihood = true;
  Prior prior;
  Ties ties;
};

enum class Pass {
  exact,      // every component, for every row
  searching,  // the same, but each row then counts only within its support
  pruned,     // the candidates of pruning.hpp
  labelled,   // each row's best component alone; the supports stay as they are
};

struct Em {
  struct Statistics {
    void operator+=(const Statistics& more);
    void fields(Archive& archive) {
      archive(evaluation.log_likelihood, exact_log_likelihood, blur_cost, weight, components,
              log_scales, margins, strays, blurs);
    }

    Evaluation evaluation;            // a lower bound, unless the pass was exact
    double exact_log_likelihood = 0;  // if the pass was exact or searching
    double blur_cost = 0;             // how far those two exceed the blurred log-likelihood
    double weight = 0;
    std::vector<factor::Statistics> components;
    Vector log_scales;  // sum(r E[log u])
    Vector margins;     // what the rows of each component would lose without it; needs supports
    Strays strays;
    std::vector<Vector> blurs;  // the blur's part in each component's squares; empty if it has none
  };

  // An exact pass renews the supports only if there are any. The others need them. A stream keeps
  // its own beside its parts, for searching and pruned passes.
  Statistics accumulate(const Parameters& parameters);
  Parameters update(const Parameters& parameters, const Statistics& statistics) const;
  // Sets the objective from the log-likelihood.
  void apply_prior(const Parameters& parameters, Statistics& statistics) const;

  // Only for rows in memory.
  const Table& table() const { return *source.table(); }

  Source source;
  const Problem* problem;
  Pass pass = Pass::exact;
  Supports supports;
};

// Spare components drift for thousands of steps, with gains that are tiny but do not shrink, so
// the forecast of EM's gain always has a horizon.
constexpr double kShortHorizon = 10;

// A fit in progress. The statistics belong to the parameters.
struct State {
  void evaluate(Pass pass) {
    em.pass = pass;
    statistics = em.accumulate(parameters);
  }
  void step(Pass pass) {
    parameters = em.update(parameters, statistics);
    evaluate(pass);
  }
  Convergence climb(Pass pass, StoppingRule rule, const Monitor<Parameters>& monitor = {}) {
    if (std::isinf(rule.horizon)) rule.horizon = kShortHorizon;
    em.pass = pass;
    return continue_em(em, parameters, statistics, rule, monitor);
  }
  double objective() const { return statistics.evaluation.objective; }
  // A component with about q + 2 rows or fewer fits them exactly, whatever they are. This is the
  // log-likelihood that it owes to that: what it has beyond a component with ordinary noise.
  double unearned(Index k) const;
  // The objective without such gains. Moves are judged by it, or they would seek them out.
  double merit() const;

  Em em;
  Parameters parameters;
  Em::Statistics statistics;
};

}  // namespace loadstone::mixture
