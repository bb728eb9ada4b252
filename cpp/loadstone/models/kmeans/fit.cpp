#include "loadstone/models/kmeans/fit.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/data/holes.hpp"
#include "loadstone/data/sampling.hpp"
#include "loadstone/models/kmeans/exchanges.hpp"
#include "loadstone/solver/starts.hpp"

namespace loadstone::kmeans {
namespace {

// A row is remote if its squared distance is this many times the largest in the sample. The tail
// of a Gaussian cluster does not reach so far.
constexpr double kRemoteRatio = 4;
// Centres that belong where they are have settled after fewer steps.
constexpr Index kStepsBeforeReview = 5;
// A round takes several passes, and makes many exchanges if many are plain.
constexpr int kMostReviewRounds = 3;

class KMeansFitter {
 public:
  KMeansFitter(const Source& source, const Options& options, const Monitor<Clustering>& monitor)
      : all_rows_(source),
        source_(source),
        options_(options),
        monitor_(monitor),
        random_(options.seed) {}

  Fit run() {
    require_enough_rows();
    if (options_.initial) measure_columns(source_);
    const auto attempt = [&](Index) {
      return options_.initial ? settle({*options_.initial, origin_}) : search_and_settle();
    };
    // Starts that end in one partition differ by rounding, which must not decide.
    Fit best = best_of_starts(options_.initial ? 1 : options_.starts, attempt,
                              [](const Fit& a, const Fit& b) {
                                return a.clustering.inertia < b.clustering.inertia * (1 - 1e-9);
                              });
    const Stage stage("labelling rows");
    best.labels = labels_of(skips_blank_rows_ ? all_rows_ : source_, best.clustering.centres);
    return best;
  }

 private:
  void require_enough_rows() const {
    if (const Index rows = source_.counted_rows(); options_.clusters > rows) {
      throw std::invalid_argument("n_clusters=" + std::to_string(options_.clusters) +
                                  " is more than the " + std::to_string(rows) + " rows of X.");
    }
  }

  // Returns whether every column varies.
  bool measure_columns(const Source& rows) {
    std::optional<Moments> complete = moments_if_complete(rows, Second::diagonal);
    moments_ = complete ? std::move(*complete) : Moments(observed_moments({rows}));
    const Indices varying = varying_columns(moments_);
    const Vector variance = moments_.variance(varying);
    moments_.variance.setZero();
    moments_.variance(varying) = variance;
    origin_ = sparing_centre(moments_.mean, moments_.variance);
    return length(varying) == rows.columns();
  }

  // A column may be blank or constant in the sample alone, and all the rows then decide.
  void measure_columns_by(const Table& sample) {
    try {
      if (measure_columns(sample) || sample.rows == source_.counted_rows()) return;
    } catch (const NotFinite&) {
    }
    measure_columns(source_);
  }

  // Blank rows are left out of the source once a sample has met one.
  Table draw_sample() {
    const Random before = random_;
    const Index size = sample_size(source_.counted_rows(), source_.columns(), options_.clusters);
    const Table sample = sample_by_weight(source_, size, random_);
    if (skips_blank_rows_ || RowFilter{Keep::observed, {}}.of(sample).rows == sample.rows) {
      return sample;
    }
    source_ = source_.keeping(Keep::observed);
    skips_blank_rows_ = true;
    if (source_.counted_rows() == 0) throw NotFinite(0, true);
    require_enough_rows();
    random_ = before;
    return draw_sample();
  }

  Fit search_and_settle() {
    const Table sample = draw_sample();
    if (origin_.size() == 0) measure_columns_by(sample);
    const bool is_sampled = sample.rows < source_.counted_rows();
    const Search search{options_.clusters, options_.seeding, moments_.mean, origin_, is_sampled};
    const Centres centres = search.run(sample, random_);
    if (!is_sampled || options_.clusters == 1) return settle(centres);
    return settle(centres, kRemoteRatio * sum_clusters(sample, centres).farthest);
  }

  // `reach` is given if the centres come from a sample: a row beyond it is remote.
  Fit settle(Centres centres, std::optional<double> reach = std::nullopt) {
    const Stage stage("assigning rows");
    ClusterSums sums = sum_clusters(source_, centres);
    Fit fit;
    Stop& stop = fit.summary.stop;
    while (stop == Stop::iteration_limit && fit.iterations < options_.max_iterations) {
      if (reach && (sums.farthest > *reach || fit.iterations == kStepsBeforeReview)) {
        for (int round = 0; round < kMostReviewRounds; ++round) {
          if (!exchange_centres(source_, centres, sums, random_)) break;
        }
        reach.reset();
      }
      Centres next{sums.means(centres), origin_};
      const bool refilled = refill_empty(sums, next);
      const double moved = (next.points - centres.points).squaredNorm();
      centres = std::move(next);
      if (moved > 0) sums = sum_clusters(source_, centres);
      ++fit.iterations;
      const double enough = options_.tolerance * sums.pooled_variance();
      if (monitor_ && monitor_([&] { return clustering(centres, sums); })) {
        stop = Stop::requested;
      } else if (!refilled && moved <= std::max(enough, centres.rounding())) {
        stop = Stop::converged;
      }
    }
    fit.clustering = clustering(centres, sums);
    fit.clustering.inertia = inertia(source_, centres, sums);
    return fit;
  }

  // Moves the centres of empty clusters to the rows that lie farthest from any, if there are such.
  bool refill_empty(const ClusterSums& sums, Centres& centres) const {
    Indices empty;
    for (Index k = 0; k < options_.clusters; ++k) {
      if (sums.rows[k] == 0) empty.push_back(k);
    }
    if (empty.empty()) return false;
    const FarRows far(source_, centres, length(empty));
    for (Index i = 0; i < far.points.cols(); ++i) centres.points.col(empty[i]) = far.points.col(i);
    return far.points.cols() > 0;
  }

  Clustering clustering(const Centres& centres, const ClusterSums& sums) const {
    return {centres, sums.sizes(), moments_.variance, std::max(sums.inertia(centres), 0.0)};
  }

  const Source& all_rows_;
  Source source_;  // a copy, so that its cache ends with the fit
  bool skips_blank_rows_ = false;
  const Options& options_;
  const Monitor<Clustering>& monitor_;
  Random random_;
  Moments moments_;  // of the first sample, if there is one
  Vector origin_;
};

}  // namespace

Fit fit(const Source& source, const Options& options, const Monitor<Clustering>& monitor) {
  if (std::min({options.clusters, options.starts, options.max_iterations}) < 1 ||
      options.clusters > std::numeric_limits<Label>::max()) {
    throw std::invalid_argument("A count among the options of k-means is out of range.");
  }
  if (options.initial && (options.initial->rows() != source.columns() ||
                          options.initial->cols() != options.clusters)) {
    throw std::invalid_argument("The initial centres have the wrong shape.");
  }
  return KMeansFitter(source.without_sequences(), options, monitor).run();
}

}  // namespace loadstone::kmeans
