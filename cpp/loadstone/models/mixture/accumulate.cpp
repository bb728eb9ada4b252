#include "loadstone/data/passes.hpp"
#include "loadstone/models/mixture/em.hpp"

namespace loadstone::mixture {
namespace {

// A smaller responsibility is lost in the rounding of any sum that holds a whole row.
constexpr double kNegligibleLogShare = -35;

// A responsibility below this share of the row's largest leaves the support.
double smallest_share(const Problem& problem) {
  return problem.precision == Precision::single ? 3e-3 : 1e-5;
}

// What one thread has summed, and its room to work in.
struct Sums {
  void operator+=(const Sums& other) { statistics += other.statistics; }

  Em::Statistics statistics;
  std::unique_ptr<emission::Block> block;
  Softmax softmax;
  std::vector<char> is_listed = {};
};

class Accumulator {
 public:
  Accumulator(const Table& table, const Problem& problem, const Mixture& mixture, Pass pass,
              Supports& supports)
      : table_(table),
        problem_(problem),
        mixture_(mixture),
        pass_(pass),
        supports_(supports),
        occupied_(mixture.occupied()),
        log_weights_(problem.hard_labels ? Vector::Zero(mixture.size()) : logs_of(mixture.weights)),
        evaluator_(mixture.emission->evaluator(table, occupied_, problem.precision)) {}

  // The log-likelihoods are totals.
  Em::Statistics run() const {
    const bool grouped = pass_ == Pass::pruned || pass_ == Pass::labelled;
    Em::Statistics statistics = (grouped ? in_groups() : in_order()).statistics;
    evaluator_->finish(*statistics.sums);
    statistics.evaluation.log_likelihood += statistics.penalty;
    statistics.exact_log_likelihood += statistics.penalty;
    statistics.strays.finish(table_);
    return statistics;
  }

 private:
  Sums in_order() const {
    return reduce(table_, {kLanes, work_per_cell(length(occupied_)), sum_size(occupied_.size())},
                  zero(), [&](Range rows, Sums& sums) {
                    sums.block->candidates = occupied_;
                    add(rows, sums);
                  });
  }

  Sums in_groups() const {
    if (length(occupied_) < mixture_.size()) {
      for (Support& support : supports_) support.keep_occupied(mixture_.weights);
    }
    const Grouping grouping(supports_, mixture_.size());
    const Index extra = std::clamp<Index>(length(occupied_) / kPolicy.components_per_runner_up,
                                          kPolicy.fewest_runners_up, kPolicy.most_runners_up);
    const double work = Blocking{kLanes, work_per_cell(2 * extra)}.work(table_);
    return parallel_sum(
        length(grouping.blocks), work, sum_size(2 * extra), zero(), [&](Index index, Sums& sums) {
          const RowIndices rows = grouping.rows(grouping.blocks[index]);
          const Index best = supports_[rows[0]].best();
          if (best == Support::kNone) {
            sums.block->candidates = occupied_;
          } else if (pass_ == Pass::labelled) {
            sums.block->candidates = {best};
          } else {
            sums.is_listed.resize(mixture_.size());
            list_candidates(supports_, rows, extra, sums.is_listed, sums.block->candidates);
          }
          add(rows, sums);
        });
  }

  std::function<Sums()> zero() const {
    return [this] {
      Sums sums{{}, evaluator_->new_block(), {}};
      sums.statistics.sizes = sums.statistics.margins = Vector::Zero(mixture_.size());
      sums.statistics.sums = evaluator_->new_statistics();
      return sums;
    };
  }
  // A thread holds statistics only for the components that its rows meet.
  double sum_size(double components) const {
    return components * table_.columns * mixture_.emission->work_per_cell();
  }

  double work_per_cell(Index candidates) const {
    return 2.0 * (candidates + 3) * mixture_.emission->work_per_cell();
  }

  void add(RowIndices rows, Sums& sums) const {
    emission::Block& block = *sums.block;
    Softmax& softmax = sums.softmax;
    Em::Statistics& statistics = sums.statistics;
    const Lane weights = weights_of(table_, rows);
    const auto total = [&](const Lane& values) { return (weights * values).head(rows.size).sum(); };
    statistics.weight += weights.sum();

    evaluator_->log_density(rows, block);
    if (block.unpenalised.size() > 0 && problem_.reports_likelihood)
      statistics.penalty += total(cost_of_penalties(block, log_weights_));
    softmax.weigh(block, log_weights_);
    if (pass_ != Pass::pruned) {
      problem_.hard_labels ? softmax.harden(block) : softmax.normalise(block, kNegligibleLogShare);
      statistics.exact_log_likelihood += total(softmax.log_density);
    }
    const bool truncate = pass_ == Pass::pruned || pass_ == Pass::searching;
    if (!supports_.empty() && pass_ != Pass::labelled) {
      const int most = problem_.hard_labels ? 1 : Support::kSize;
      const Choice choice = choose_supports(block.candidates, softmax, rows, most,
                                            smallest_share(problem_), truncate, supports_);
      block.rows.require_finite(choice.bound);
      if (truncate) softmax.log_density = choice.bound;
      for (Index i = 0; i < rows.size; ++i) {
        statistics.margins[supports_[rows[i]].best()] += weights[i] * choice.margin[i];
      }
    }
    statistics.evaluation.log_likelihood += total(softmax.log_density);
    if (problem_.seeks_strays) statistics.strays.note(block, softmax, rows, weights);

    for (Index c = 0; c < block.count(); ++c) {
      const Lane r = softmax.responsibilities.col(c).array() * weights;
      if (!(r.sum() > 0)) continue;
      statistics.sizes[block.candidates[c]] += r.sum();
      evaluator_->add(block, c, r, *statistics.sums);
    }
  }

  const Table& table_;
  const Problem& problem_;
  const Mixture& mixture_;
  Pass pass_;
  Supports& supports_;
  Indices occupied_;
  Vector log_weights_;
  std::unique_ptr<emission::Evaluator> evaluator_;
};

struct MixtureJob {
  static constexpr const char* kName = "mixture";
  using Result = Em::Statistics;

  Result run(const Part& part) const {
    // Rows whose supports were lost meet every component.
    Supports& supports = part.cached<Supports>();
    supports.resize(pass == Pass::exact ? 0 : part.table.rows);
    return Accumulator(part.table, problem, mixture, pass, supports).run();
  }
  void fields(Archive& archive) {
    archive(problem.hard_labels, problem.seeks_strays, problem.reports_likelihood,
            problem.precision, mixture, pass);
  }

  Problem problem;
  Mixture mixture;
  Pass pass;
};

}  // namespace

void Em::Statistics::operator+=(const Statistics& more) {
  evaluation.log_likelihood += more.evaluation.log_likelihood;
  exact_log_likelihood += more.exact_log_likelihood;
  penalty += more.penalty;
  strays += more.strays;
  weight += more.weight;
  sizes += more.sizes;
  margins += more.margins;
  *sums += *more.sums;
}

Em::Statistics Em::accumulate(const Mixture& mixture) {
  Statistics statistics = source.table()
                              ? Accumulator(table(), *problem, mixture, pass, supports).run()
                              : source.reduce(MixtureJob{*problem, mixture, pass});
  Evaluation& evaluation = statistics.evaluation;
  evaluation.log_likelihood /= statistics.weight;
  statistics.exact_log_likelihood /= statistics.weight;
  statistics.penalty /= statistics.weight;
  // Distances cancel up to six digits where the noise is at its floor.
  evaluation.rounding =
      1e-9 * source.columns() + (pass == Pass::exact ? 0 : 4 * smallest_share(*problem));
  if (problem->precision == Precision::single) evaluation.rounding += kPolicy.float_tolerance / 4;
  if (!mixture.emission->is_monotone()) evaluation.rounding = kInfinity;
  apply_prior(mixture, statistics);
  return statistics;
}

}  // namespace loadstone::mixture
