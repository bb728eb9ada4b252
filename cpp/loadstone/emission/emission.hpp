// What gives a row's density under each of K components, and fits them to weighted rows.
//
// An emission does not know how rows come to belong to components. A mixture adds weights and a
// softmax, and a hidden Markov model would add transitions and forward-backward. A step of EM is:
//
//     evaluator = emission.evaluator(table, active, precision)
//     for each block of rows:
//       evaluator.log_density(rows, block)              the model makes weights of these
//       evaluator.add(block, c, weights, statistics)    for each of the block's candidates
//     evaluator.finish(statistics)
//     emission.update(statistics, active)
//
// The active components are those in use, in ascending order. Nothing looks at the others.

#pragma once

#include "loadstone/data/row_lanes.hpp"
#include "loadstone/emission/boxed.hpp"
#include "loadstone/emission/factor/parameters.hpp"

namespace loadstone::emission {

// Up to kLanes rows, and what some components say of them. Each thread has its own. An emission
// derives from it to keep what `add` needs of the work of `log_density`.
struct Block {
  virtual ~Block() = default;
  Index count() const { return length(candidates); }

  Indices candidates;  // the caller chooses these among the active components
  RowLanes rows;
  // Column c is for candidates[c], and there may be spare columns. Unused lanes are finite.
  Lanes log_densities;
  // Empty, unless those include a penalty for each row. Then these are the same without it.
  Lanes unpenalised;
};

// Sums over weighted rows, for all the components.
struct Statistics {
  virtual ~Statistics() = default;
  // `more` is of the same class.
  virtual void operator+=(const Statistics& more) = 0;
  virtual void fields(Archive& archive) = 0;
};

// An emission, made ready for one pass over one table. Threads share it.
class Evaluator {
 public:
  virtual ~Evaluator() = default;
  virtual std::unique_ptr<Block> new_block() const = 0;
  virtual Boxed<Statistics> new_statistics() const = 0;

  // Reads the rows into the block, and evaluates its candidates. Throws NotFinite.
  virtual void log_density(RowIndices rows, Block& block) const = 0;
  // Adds the block's rows, as `log_density` left them, to the statistics of candidate c. Some
  // weight is positive, and those of unused lanes are zero.
  virtual void add(Block& block, Index c, const Lane& weights, Statistics& statistics) const = 0;
  // Ends the pass, once the threads' statistics are joined.
  virtual void finish(Statistics&) const {}
};

// The parameters of all the components, and the rules by which they are fitted.
class Emission {
 public:
  virtual ~Emission() = default;
  // What `evaluator` needs, for a pass that runs in another process.
  virtual void fields(Archive& archive) = 0;

  // It refers to the emission and to the table. In single precision, a row's log density may be off
  // by a few tenths, but the statistics are summed in doubles.
  virtual std::unique_ptr<Evaluator> evaluator(const Table& table, const Indices& active,
                                               Precision precision) const = 0;
  // The M-step. Each active component has some weight in the statistics.
  virtual void update(const Statistics& statistics, const Indices& active) = 0;
  // What `update` maximises besides the total log-likelihood.
  virtual double log_prior(const Indices& /*active*/) const { return 0; }
  // False if `update` may lower that objective.
  virtual bool is_monotone() const { return true; }

  // The multiply-adds that one component's density takes for a cell, about.
  virtual double work_per_cell() const = 0;

  // The rest serves a search that splits and replaces components.

  // `count` copies of component k, to be fitted to some of the rows. Parameters that all the
  // components share must stay as they are when the copies are updated.
  virtual Boxed<Emission> copies_of(Index k, Index count) const = 0;
  // Makes component k a copy of one of `other`, which is of the same class.
  virtual void replace(Index k, const Emission& other, Index other_k) = 0;
  // A Gaussian with about the mean and covariance of component k. Splits cut along its axes.
  virtual factor::Parameters normal_approximation(Index k) const = 0;
  // Whether that is the component itself, so that rows which do not look Gaussian call for a split.
  virtual bool is_normal(Index /*k*/) const { return false; }
  // The rows that a sample should have for each component.
  virtual Index rows_wanted() const = 0;
  // The total log-likelihood that component k owes to fitting the noise of its rows, which have
  // this weight. It counts for more `on_sample`, where those rows stand in for others.
  virtual double optimism(Index /*k*/, double /*weight*/, bool /*on_sample*/) const { return 0; }
};

}  // namespace loadstone::emission
