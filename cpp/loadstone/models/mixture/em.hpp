// EM for a mixture, which is an emission, a weight for each of its components, and a softmax.
//
// The objective is the log-likelihood with the emission's penalties, plus the emission's prior.

#pragma once

#include "loadstone/data/source.hpp"
#include "loadstone/models/mixture/parameters.hpp"
#include "loadstone/models/mixture/policy.hpp"
#include "loadstone/models/mixture/pruning.hpp"
#include "loadstone/models/mixture/strays.hpp"
#include "loadstone/solver/em.hpp"

namespace loadstone::mixture {

struct Mixture {
  void fields(Archive& archive) { archive(weights, emission); }
  Index size() const { return weights.size(); }
  Indices occupied() const { return occupied_among(weights); }
  // `count` copies of one component, to be fitted to its rows apart from the others.
  Mixture copies_of(Index k, Index count) const {
    return {Vector::Constant(count, 1.0 / count), emission->copies_of(k, count)};
  }

  Vector weights;
  emission::Boxed<emission::Emission> emission;
};

// How the mixture is fitted, whatever the rows and the emission.
struct Problem {
  // For a component or two that are fitted to their own rows.
  Problem for_some_components() const {
    Problem problem = *this;
    problem.seeks_strays = false;
    problem.precision = Precision::full;
    return problem;
  }

  double row_weight = 1;  // what one row counts for, if weights are not counts
  // As in k-means: a row belongs wholly to the component that gives it the highest density, and the
  // objective is the log of that. The weights then only say what share of the rows each has.
  bool hard_labels = false;
  bool on_sample = false;     // the rows are a sample of those to be fitted
  bool seeks_strays = false;  // only for a GaussianEmission
  // Without this, a pass gives the penalised log-likelihood for the true one, and is quicker.
  bool reports_likelihood = true;
  Precision precision = Precision::full;  // of the densities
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
      archive(evaluation.log_likelihood, exact_log_likelihood, penalty, weight, sizes, margins,
              strays, sums);
    }

    Evaluation evaluation;            // a lower bound, unless the pass was exact
    double exact_log_likelihood = 0;  // if the pass was exact or searching
    double penalty = 0;               // how far those two exceed the penalised log-likelihood
    double weight = 0;
    Vector sizes;    // the weight of each component's rows
    Vector margins;  // what the rows of each component would lose without it; needs supports
    Strays strays;
    emission::Boxed<emission::Statistics> sums;
  };

  // An exact pass renews the supports only if there are any. The others need them. A stream keeps
  // its own beside its parts, for searching and pruned passes.
  Statistics accumulate(const Mixture& mixture);
  Mixture update(const Mixture& mixture, const Statistics& statistics) const;
  // Sets the objective from the log-likelihood.
  void apply_prior(const Mixture& mixture, Statistics& statistics) const;

  // Only for rows in memory.
  const Table& table() const { return *source.table(); }

  Source source;
  const Problem* problem;
  Pass pass = Pass::exact;
  Supports supports;
};

// A fit in progress. The statistics belong to the mixture.
struct State {
  void evaluate(Pass pass) {
    em.pass = pass;
    statistics = em.accumulate(mixture);
  }
  void step(Pass pass) {
    mixture = em.update(mixture, statistics);
    evaluate(pass);
  }
  Convergence climb(Pass pass, StoppingRule rule, const Monitor<Mixture>& monitor = {}) {
    if (std::isinf(rule.horizon)) rule.horizon = kPolicy.short_horizon;
    em.pass = pass;
    return continue_em(em, mixture, statistics, rule, monitor);
  }
  double objective() const { return statistics.evaluation.objective; }
  // The log-likelihood that a component owes to fitting the noise of its rows.
  double optimism(Index k) const;
  // The objective without such gains. Moves are judged by it, or they would seek them out.
  double merit() const;

  Em em;
  Mixture mixture;
  Em::Statistics statistics;
};

}  // namespace loadstone::mixture
