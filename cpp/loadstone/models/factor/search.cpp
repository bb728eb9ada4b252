#include "loadstone/models/factor/search.hpp"

#include <utility>

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/models/factor/em.hpp"
#include "loadstone/models/factor/starts.hpp"
#include "loadstone/models/factor/swaps.hpp"
#include "loadstone/solver/starts.hpp"

// The numbers in this file trade time against missed maxima. They were set on the real tables of
// benchmarks/restarts.py.

namespace loadstone::factor {
namespace {

constexpr Index kMostSwappedColumns = 1024;
// Scouts stop this near their maximum. Only a winner goes the whole way.
constexpr double kRoughTolerance = 1e-5;

// The operations in one step of a scout, were the cheaper form of the operator used. The last two
// terms are for the work that is not in products.
double step_work(double n, double p, double q) {
  const double stored = p <= kMostStoredColumns ? 2 * p * q : kInfinity;
  return std::min(stored, n * (4 * q + 40)) * p + 25 * p * q * q + 300 * p + 20'000;
}

// About two milliseconds' worth, or less with few factors, and the work of forty products with the
// rows. The first climb counts against that.
double affordable_steps(double n, double p, double q) {
  const double free_work = std::min(1.5e6 * q * q, 3e8);
  return (free_work + 160 * n * p * (q + 10)) / step_work(n, p, q) - 120;
}

// Many factors that fit little but noise can trade places with the uniquenesses at almost no cost.
// Only Newton's steps get to the end of such a valley.
bool has_flat_valleys(const Ascent& ascent) {
  const Index p = ascent.spectrum.uniquenesses().size(), q = ascent.factors;
  return p <= 128 && 4 * q > p && ascent.spectrum.values()[q - 1] < 3;
}

// What a party of scouts has found.
struct Report {
  double log_likelihood = -kInfinity;  // of the highest that did not return to the best maximum
  Standardised reached;
  double steps = 0;
  Index strays = 0;  // that did not return
};

class Search {
 public:
  Search(Ascent& best, Correlation& correlation, const Vector& centre, Random& random)
      : best_(best),
        correlation_(correlation),
        centre_(centre),
        random_(random),
        step_work_(step_work(correlation.weight(), correlation.size(), best.factors)),
        allowed_(affordable_steps(correlation.weight(), correlation.size(), best.factors)),
        is_flat_(has_flat_valleys(best)) {
    if (correlation.size() <= kMostSwappedColumns) prepare_swaps();
    correlation.prepare_rough_products();
  }

  void run(const RestartOptions& options, const Monitor<Standardised>& monitor) {
    most_iterations_ = std::min<Index>(options.rule.max_iterations, 60);
    const Index limit = options.starts.value_or(std::numeric_limits<Index>::max()) - 1;
    const Index party = options.starts || allowed_ < 400 ? 1 : is_flat_ ? 3 : 4;
    const Index batch = allowed_ < 150 || is_flat_ ? 2 : 4;
    const auto prepare = [&](Index number) {
      return [this, number, party, generator = random_.split()]() mutable {
        return explore({number * party, party}, generator);
      };
    };
    Report leader;
    const auto judge = [&](Index number, Report report) {
      steps_ += report.steps;
      scouts_ += party;
      strays_ += report.strays;
      confirmations_ += std::abs(report.log_likelihood - best_.log_likelihood()) < kRoughTolerance;
      if (report.log_likelihood > leader.log_likelihood) leader = std::move(report);
      if ((number + 1) % batch != 0 && number + 1 < limit) return true;
      follow(std::exchange(leader, {}), options.rule);
      if (monitor && monitor([&] { return best_.model(); })) best_.summary.stop = Stop::requested;
      return best_.summary.stop != Stop::requested && (options.starts || goes_on(batch * party));
    };
    // A product from the rows is parallel in itself.
    const Index at_once = correlation_.is_stored() ? batch : 1;
    run_starts({{0, limit}, at_once, 30 * step_work_ * party}, prepare, judge);
  }

 private:
  bool goes_on(Index next_scouts) const {
    // Where some features are nearly functions of others, maxima are many and far apart.
    const bool is_tight = inverse_.size() > 0 && inverse_.diagonal().maxCoeff() > 100;
    const double wanted = (8 + 120.0 * strays_ / scouts_) *
                          (is_tight ? std::clamp(best_.factors / 2.0, 1.0, 4.0) : 1);
    const double allowed = (allowed_ + 40) * (is_tight ? 4 : is_flat_ ? 2 : 1);
    if (is_flat_ && !is_tight && confirmations_ >= 5) return false;
    return scouts_ < wanted && steps_ * (1 + 0.5 * next_scouts / scouts_) < allowed;
  }

  void prepare_swaps() {
    const Matrix& matrix = correlation_.matrix();
    const Index p = matrix.rows();
    // With fewer rows, the inverse is mostly noise. The ridge is for dependent features.
    if (correlation_.weight() > 2 * p && allowed_ * step_work_ > 10 * std::pow(p, 3)) {
      const Matrix root = Cholesky(matrix + 1e-6 * Matrix::Identity(p, p)).whitener();
      inverse_ = product(root, root.transpose());
    }
    swaps_.emplace(matrix, inverse_, best_.model());
  }

  Vector random_uniquenesses(Random& random) const {
    if (inverse_.size() == 0) return perturbed(centre_, random);
    // Between those of the best maximum, and what all the other features leave unexplained.
    const double share = std::min(1.0, 1.5 * random.uniform());
    const auto found = best_.spectrum.uniquenesses().array().max(0.1);
    return perturbed(((1 - share) * found.log() - share * inverse_.diagonal().array().log()).exp(),
                     random);
  }

  Scout send_scout(Index number, Random& random) const {
    Standardised start;
    if (swaps_ && number % 2 == 1) {
      start = swaps_->draw(random);
    } else {
      start.uniquenesses = number == 0 ? Vector::Ones(centre_.size()) : random_uniquenesses(random);
    }
    Scout scout(correlation_, std::move(start), best_.factors, best_.min_uniqueness, random);
    const double bar = best_.log_likelihood();
    scout.climb(std::min<Index>(is_flat_ ? 60 : 200, 4 * most_iterations_), [&] {
      const double deficit = bar - scout.log_likelihood();
      return scout.promise() < std::max(deficit, kRoughTolerance) ||
             (deficit > 0 && has_returned(scout));
    });
    return scout;
  }

  bool has_returned(const Scout& scout) const {
    if (!scout.has_started()) return false;
    const auto here = scout.uniquenesses().array(), there = best_.spectrum.uniquenesses().array();
    const double excess = scout.log_likelihood() - best_.log_likelihood();
    return excess < kRoughTolerance &&
           (excess > -kRoughTolerance ||
            ((here - there).abs() < 0.03 * (here + there + 0.02)).all());
  }

  Report explore(Range numbers, Random& random) const {
    Report report;
    for (Index number = numbers.first; number < numbers.first + numbers.size; ++number) {
      const Scout scout = send_scout(number, random);
      report.steps += scout.steps();
      if (has_returned(scout)) continue;
      ++report.strays;
      if (scout.log_likelihood() <= report.log_likelihood) continue;
      report.log_likelihood = scout.log_likelihood();
      report.reached = scout.reached();
    }
    if (is_flat_ && report.log_likelihood > best_.log_likelihood() - 0.1) go_on(report, random);
    return report;
  }

  // By Newton's steps, for as long as there is hope.
  void go_on(Report& report, Random& random) const {
    Ascent ascent = start_from(report.reached, correlation_, best_.min_uniqueness, random);
    double before = -kInfinity;
    Index steps = 0;
    ascent.shares_operator = true;
    ascent.climb({0.1 * kRoughTolerance, most_iterations_}, [&](const auto&) {
      const double now = ascent.log_likelihood(), gain = now - std::exchange(before, now);
      return ++steps > 2 && 100 * gain < best_.log_likelihood() - now;
    });
    const double p = correlation_.size();
    report.steps += (steps + 1) * 45 * p * p * (p + 60) / step_work_;  // an eigenproblem each
    report.log_likelihood = ascent.log_likelihood();
    report.reached = {ascent.spectrum.images().leftCols(best_.factors),
                      ascent.spectrum.uniquenesses()};
  }

  void follow(const Report& leader, const StoppingRule& rule) {
    // Rounding must not choose between equal maxima.
    const double bar = best_.log_likelihood() + std::max(rule.tolerance, 0.1 * kRoughTolerance) +
                       4 * likelihood_rounding(best_.spectrum.uniquenesses());
    if (leader.log_likelihood <= bar) return;
    Ascent ascent = start_from(leader.reached, correlation_, best_.min_uniqueness, random_.split());
    ascent.climb(rule);
    if (ascent.log_likelihood() <= bar) return;
    best_ = std::move(ascent);
    confirmations_ = 0;
    if (swaps_) swaps_.emplace(correlation_.matrix(), inverse_, best_.model());
  }

  Ascent& best_;
  Correlation& correlation_;
  const Vector& centre_;
  Random& random_;
  double step_work_, allowed_;  // the second is in steps
  bool is_flat_;
  Index most_iterations_ = 0;  // of one start; four steps of a scout count as one
  Matrix inverse_;             // of the correlations; it may be empty
  std::optional<Swaps> swaps_;
  double steps_ = 0;
  Index scouts_ = 0, strays_ = 0;
  Index confirmations_ = 0;  // the parties that Newton's steps took to the best maximum
};

}  // namespace

bool can_afford_search(const Correlation& correlation, Index factors) {
  return affordable_steps(correlation.weight(), correlation.size(), factors) > 0;
}

void search(Ascent& best, Correlation& correlation, const Vector& centre,
            const RestartOptions& options, Random& random, const Monitor<Standardised>& monitor) {
  const Stage stage = Stage::unless_in_one("trying other starts");
  Search(best, correlation, centre, random).run(options, monitor);
}

}  // namespace loadstone::factor
