#include "loadstone/data/passes.hpp"
#include "loadstone/models/mixture/em.hpp"
#include "loadstone/models/mixture/student.hpp"

namespace loadstone::mixture {
namespace {

// A smaller responsibility is lost in the rounding of any sum that holds a whole row.
constexpr double kNegligibleLogShare = -35;

struct Sums {
  explicit Sums(Index components) {
    statistics.blurs.resize(components);
    statistics.components.resize(components);
    statistics.log_scales = statistics.margins = Vector::Zero(components);
  }
  void operator+=(const Sums& other) { statistics += other.statistics; }

  Em::Statistics statistics;
  Block block;
  factor::Statistics::Scratch scratch;
};

class Accumulator {
 public:
  Accumulator(const Table& table, const Problem& problem, const Parameters& parameters, Pass pass,
              Supports& supports)
      : table_(table),
        problem_(problem),
        parameters_(parameters),
        pass_(pass),
        supports_(supports),
        reading_{table, problem.centring},
        density_(parameters, problem.centring.centre),
        occupied_(parameters.occupied()) {
    spare_zeros(reading_, problem.centring.centre, parameters.components.data(), parameters.size());
    for (const factor::Parameters& component : parameters.components) {
      offsets_.push_back(component.mean - problem.centring.centre);
    }
    if (!problem.ties.any()) return;
    blur_.emplace(problem.ties, reading_, parameters.size());
    for_each_occupied(
        [&](Index k) { blur_->prepare(k, parameters.components[k], density_.posterior(k)); });
  }

  // The log-likelihoods are totals.
  Em::Statistics run() const {
    const bool grouped = pass_ == Pass::pruned || pass_ == Pass::labelled;
    Em::Statistics statistics = (grouped ? in_groups() : in_order()).statistics;
    for (Index k : occupied_) statistics.components[k].finish(reading_, offsets_[k]);
    if (blur_) {
      for_each_occupied([&](Index k) {
        blur_->finish(statistics.blurs[k], density_.posterior(k), statistics.components[k]);
      });
    }
    statistics.evaluation.log_likelihood += statistics.blur_cost;
    statistics.exact_log_likelihood += statistics.blur_cost;
    statistics.strays.finish(table_);
    return statistics;
  }

 private:
  void for_each_occupied(const std::function<void(Index)>& body) const {
    const double work = sum_size(occupied_.size()) * (parameters_.factors() + 20);
    parallel_for(length(occupied_), work, [&](Index c, int) { body(occupied_[c]); });
  }

  Sums in_order() const {
    return reduce(table_, {kLanes, work_per_cell(length(occupied_)), sum_size(occupied_.size())},
                  zero(), [&](Range rows, Sums& sums) {
                    sums.block.candidates = occupied_;
                    add(rows, sums);
                  });
  }

  Sums in_groups() const {
    if (length(occupied_) < parameters_.size()) {
      for (Support& support : supports_) support.keep_occupied(parameters_.weights);
    }
    const Grouping grouping(supports_, parameters_.size());
    const Index extra = std::clamp<Index>(length(occupied_) / 16, 2, 6);
    const double work = Blocking{kLanes, work_per_cell(2 * extra)}.work(table_);
    return parallel_sum(length(grouping.blocks), work, sum_size(2 * extra), zero(),
                        [&](Index index, Sums& sums) {
                          const Rows rows = grouping.rows(grouping.blocks[index]);
                          const Index best = supports_[rows[0]].best();
                          if (best == Support::kNone) {
                            sums.block.candidates = occupied_;
                          } else if (pass_ == Pass::labelled) {
                            sums.block.candidates = {best};
                          } else {
                            list_candidates(supports_, rows, extra, sums.block.candidates);
                          }
                          add(rows, sums);
                        });
  }

  std::function<Sums()> zero() const {
    return [this] {
      Sums sums(parameters_.size());
      sums.scratch.is_second_enough = problem_.is_full;
      return sums;
    };
  }
  // A thread holds statistics only for the components that its rows meet.
  double sum_size(double components) const {
    return components * table_.columns * (parameters_.factors() + 2);
  }

  double work_per_cell(Index candidates) const {
    return 2.0 * (candidates + 3) * (parameters_.factors() + 2);
  }

  void add(Rows rows, Sums& sums) const {
    Block& block = sums.block;
    Em::Statistics& statistics = sums.statistics;
    block.rows.read_both_ways(reading_, rows);
    const Lane weights = weights_of(table_, rows);
    const auto total = [&](const Lane& values) { return (weights * values).head(rows.size).sum(); };
    statistics.weight += weights.sum();

    density_.evaluate(block, blur_ ? &*blur_ : nullptr);
    if (blur_ && problem_.reports_likelihood) statistics.blur_cost += total(cost_of_blur(block));
    if (pass_ != Pass::pruned) {
      normalise(block, kNegligibleLogShare);
      statistics.exact_log_likelihood += total(block.log_density);
    }
    const bool truncate = pass_ == Pass::pruned || pass_ == Pass::searching;
    if (!supports_.empty() && pass_ != Pass::labelled) {
      const Choice choice = choose_supports(block, rows, truncate, supports_);
      block.rows.require_finite(choice.bound);
      if (truncate) block.log_density = choice.bound;
      for (Index i = 0; i < rows.size; ++i) {
        statistics.margins[supports_[rows[i]].best()] += weights[i] * choice.margin[i];
      }
    }
    statistics.evaluation.log_likelihood += total(block.log_density);
    if (problem_.seeks_strays) statistics.strays.note(block, rows, weights);

    for (Index c = 0; c < block.count(); ++c) {
      const Lane r = block.responsibilities.col(c).array() * weights;
      if (!(r.sum() > 0)) continue;
      const Index k = block.candidates[c];
      const factor::Inference& inference = block.inferences[c];
      const double degrees = parameters_.degrees_of_freedom[k];

      const Lane w = std::isinf(degrees) ? r : Lane(r * expected_scale(degrees, inference));
      statistics.components[k].add(block.rows, offsets_[k], inference, r, w, sums.scratch);
      if (blur_) blur_->add(block.rows, block.blurred, w, statistics.blurs[k]);
      if (problem_.fits_degrees) {
        statistics.log_scales[k] +=
            (r * expected_log_scale(degrees, inference)).head(rows.size).sum();
      }
    }
  }

  const Table& table_;
  const Problem& problem_;
  const Parameters& parameters_;
  Pass pass_;
  Supports& supports_;
  Reading reading_;
  Density density_;
  Indices occupied_;
  std::vector<Vector> offsets_;
  std::optional<Blur> blur_;
};

struct MixtureJob {
  static constexpr const char* kName = "mixture";
  using Result = Em::Statistics;

  Result run(const Part& part) const {
    // Rows whose supports were lost meet every component.
    if (part.cache.type() != typeid(Supports)) part.cache = Supports();
    Supports& supports = std::any_cast<Supports&>(part.cache);
    supports.resize(pass == Pass::exact ? 0 : part.table.rows);
    return Accumulator(part.table, problem, parameters, pass, supports).run();
  }
  void fields(Archive& archive) {
    archive(problem.centring.centre, problem.centring.scale, problem.fits_degrees, problem.is_full,
            problem.seeks_strays, problem.reports_likelihood, problem.ties, parameters, pass);
  }

  Problem problem;
  Parameters parameters;
  Pass pass;
};

}  // namespace

void Em::Statistics::operator+=(const Statistics& more) {
  evaluation.log_likelihood += more.evaluation.log_likelihood;
  exact_log_likelihood += more.exact_log_likelihood;
  blur_cost += more.blur_cost;
  strays += more.strays;
  weight += more.weight;
  log_scales += more.log_scales;
  margins += more.margins;
  for (Index k = 0; k < length(components); ++k) {
    components[k] += more.components[k];
    if (blurs[k].size() == 0) {
      blurs[k] = more.blurs[k];
    } else if (more.blurs[k].size() > 0) {
      blurs[k] += more.blurs[k];
    }
  }
}

Em::Statistics Em::accumulate(const Parameters& parameters) {
  Statistics statistics = source.table()
                              ? Accumulator(table(), *problem, parameters, pass, supports).run()
                              : source.reduce(MixtureJob{*problem, parameters, pass});
  Evaluation& evaluation = statistics.evaluation;
  evaluation.log_likelihood /= statistics.weight;
  statistics.exact_log_likelihood /= statistics.weight;
  statistics.blur_cost /= statistics.weight;
  // Distances cancel up to six digits where the noise is at its floor.
  evaluation.rounding = 1e-9 * source.columns() + (pass == Pass::exact ? 0 : 4 * kSmallestShare);
  // A ridge is no step towards the maximum, and may lower the objective.
  if (problem->ridge > 0) evaluation.rounding = kInfinity;
  apply_prior(parameters, statistics);
  return statistics;
}

void Em::apply_prior(const Parameters& parameters, Statistics& statistics) const {
  statistics.evaluation.objective =
      statistics.evaluation.log_likelihood - statistics.blur_cost +
      problem->prior.log_density(parameters, problem->noise, problem->is_full) / statistics.weight;
}

}  // namespace loadstone::mixture
