// Rows, wherever they are: in tables, or in a stream of parts that someone else reads.
//
// A solver states a pass as a job, and a Source runs it on every part and adds the results:
//
//     struct Job {
//       static constexpr const char* kName = "...";
//       using Result = ...;                    // with += and fields()
//       Result run(const Part& part) const;
//       void fields(Archive& archive);
//     };
//
// A pass with a result for each row is a row job, and `map` runs it:
//
//     struct RowJob {
//       static constexpr const char* kName = "...";
//       using Value = ...;                     // a number, or a struct with fields()
//       std::vector<Value> run(const Part& part) const;    // equally many for each row, in order
//       void fields(Archive& archive);
//     };
//
// Beside each part is a cache, which lasts from pass to pass wherever the rows are. A stream may
// lose it, to save memory or because a part has moved to another worker, and its copies share one.
// So a job must be able to do without what it left, and to tell whether that still applies.
//
// For a stream the job becomes a request in bytes. Whoever holds the parts, in this process or in
// others, makes a Reduction of the request, adds parts or other Reductions' replies to it, and
// replies.

#pragma once

#include <any>
#include <functional>

#include "loadstone/base/archive.hpp"
#include "loadstone/data/sequences.hpp"

namespace loadstone {

// The T in a cache. If it holds none, a new one takes the place of what it does hold.
template <class T>
T& held_in(std::any& cache) {
  T* held = std::any_cast<T>(&cache);
  return held ? *held : cache.emplace<T>();
}

struct Part {
  template <class T>
  T& cached() const {
    return held_in<T>(cache);
  }
  // Each is whole. There are none if the rows are independent.
  std::vector<Range> sequences() const { return sequences_of(table); }

  const Table& table;  // it has a row, and unless the job is a row job, one of positive weight
  Index number;
  std::any& cache;  // what earlier passes left beside this part, or nothing
};

// A row job's values for a part. They stay in its cache, and are computed only if they are not
// there, or are those of a job with other fields.
template <class RowJob>
const std::vector<typename RowJob::Value>& mapped(RowJob job, const Part& part) {
  struct Kept {
    std::string request;
    std::vector<typename RowJob::Value> values;
  };
  Archive request;
  Index rows = part.table.rows;
  request(rows, job);
  if (part.cached<Kept>().request != request.written()) {
    auto values = job.run(part);
    part.cache = Kept{std::move(request.written()), std::move(values)};
  }
  return part.cached<Kept>().values;
}

// A row job as a job whose sum is all its values in order, or none if they stay beside the parts.
template <class RowJob>
struct Mapping {
  static constexpr const char* kName = RowJob::kName;
  struct Result {
    void operator+=(const Result& more) {
      values.insert(values.end(), more.values.begin(), more.values.end());
    }
    void fields(Archive& archive) { archive(values); }

    std::vector<typename RowJob::Value> values;
  };

  Result run(const Part& part) const {
    if (!stays) return {job.run(part)};
    mapped(job, part);
    return {};
  }
  void fields(Archive& archive) { archive(job, stays); }

  RowJob job;
  bool stays;
};

// Rows of no weight add nothing to a sum, but they do have results of their own.
template <class Job>
bool is_wanted(const Job&, const Table& part) {
  return has_counted_row(part);
}
template <class RowJob>
bool is_wanted(const Mapping<RowJob>&, const Table& part) {
  return part.rows > 0;
}

class Stream {
 public:
  virtual ~Stream() = default;
  virtual Index columns() const = 0;
  virtual bool can_repeat() const = 0;
  // The reply of a Reduction to which every part was added in order. The parts must not change.
  virtual std::string reduce(const std::string& request) = 0;
};

// Sequences are kept whole: those with a row that is not blank, or with only complete rows.
enum class Keep {
  all,
  observed,  // the rows that are not blank
  complete,
};

// What a job sees of each part.
struct RowFilter {
  Table of(const Table& part) const;
  void fields(Archive& archive) { archive(keep, fill, ignores_sequences); }

  Keep keep = Keep::all;
  Vector fill;  // for holes, if it is not empty
  bool ignores_sequences = false;
};

// What a pass has met.
struct Census {
  void add(const Table& part);
  void fields(Archive& archive) { archive(counts, weight); }

  Indices counts;  // of each part's rows of positive weight
  double weight = 0;
};

class Reduction {
 public:
  // A job and the sum of its results so far.
  struct Runner {
    virtual ~Runner() = default;
    virtual void add(const Part& part) = 0;
    virtual void add(Archive& reply) = 0;
    virtual void write(Archive& reply) = 0;
  };
  using MakeRunner = std::unique_ptr<Runner> (*)(Archive& request);
  static bool enrol(const std::string& name, MakeRunner make);

  explicit Reduction(std::string_view request);

  void add_part(const Table& part, Index number, std::any& cache);
  // Of the parts that come next.
  void add_reply(std::string_view reply);
  // Set once a job has thrown NotFinite. No more parts are then needed.
  std::optional<Index> bad_column() const { return bad_column_; }
  std::string reply();

 private:
  RowFilter filter_;
  Census census_;
  std::optional<Index> bad_column_;
  std::unique_ptr<Runner> runner_;
};

template <class Result>
void add_result(std::optional<Result>& sum, Result more) {
  if (sum) {
    *sum += more;
  } else {
    sum = std::move(more);
  }
}

template <class Job>
struct RunnerOf final : Reduction::Runner {
  void add(const Part& part) override {
    if (is_wanted(job, part.table)) add_result(sum, job.run(part));
  }
  void add(Archive& reply) override {
    std::optional<typename Job::Result> more;
    reply(more);
    if (more) add_result(sum, std::move(*more));
  }
  void write(Archive& reply) override { reply(sum); }

  // Every job that is ever reduced is known by name from the start, in every process.
  static inline const bool enrolled =
      Reduction::enrol(Job::kName, [](Archive& request) -> std::unique_ptr<Reduction::Runner> {
        auto runner = std::make_unique<RunnerOf>();
        request(runner->job);
        return runner;
      });

  Job job;
  std::optional<typename Job::Result> sum;
};

class Source {
 public:
  Source(const Table& table) : parts_{table}, caches_(1) {}
  explicit Source(std::vector<Table> parts) : parts_(std::move(parts)), caches_(parts_.size()) {}
  // It refers to the stream.
  explicit Source(Stream& stream);

  Index columns() const { return stream_ ? stream_->columns() : parts_[0].columns; }
  bool is_stream() const { return stream_; }
  bool can_repeat() const { return !stream_ || stream_->can_repeat(); }
  // Empty for a stream.
  const std::vector<Table>& parts() const { return parts_; }
  // Null unless the rows are one table.
  const Table* table() const { return parts_.size() == 1 ? &parts_[0] : nullptr; }

  // What jobs have left beside a part in memory. A copy of the source has a copy of it.
  template <class T>
  T& cached(Index part = 0) const {
    return held_in<T>(caches_.at(part));
  }

  // For a stream, these take a pass if there has been none.
  Index counted_rows() const;
  double weight() const { return census().weight; }

  // In memory, these three start with empty caches.
  Source keeping(Keep keep) const;
  // Each hole reads as its column's value. It refers to `values`.
  Source filled(const Vector& values) const;
  // The same rows, taken as independent, so that any of them may be chosen.
  Source without_sequences() const;

  // Throws NotFinite if the job does, or if there is no row.
  template <class Job>
  typename Job::Result reduce(Job job) const {
    std::optional<typename Job::Result> sum;
    if (stream_ && RunnerOf<Job>::enrolled) {
      ask(Job::kName, [&](Archive& request) { request(job); }, [&](Archive& reply) { reply(sum); });
    }
    for (Index number = 0; number < length(parts_); ++number) {
      if (!is_wanted(job, parts_[number])) continue;
      add_result(sum, job.run({parts_[number], number, caches_[number]}));
    }
    if (!sum) throw NotFinite(0, true);
    return std::move(*sum);
  }

  // The values of every row in order, whatever its weight.
  template <class RowJob>
  std::vector<typename RowJob::Value> map(RowJob job) const {
    return reduce(Mapping<RowJob>{std::move(job), false}).values;
  }
  // Leaves them beside each part instead, where later jobs find them by `mapped`.
  template <class RowJob>
  void map_to_cache(RowJob job) const {
    reduce(Mapping<RowJob>{std::move(job), true});
  }

  // The rows of these ascending ranks among those of positive weight. Throws std::invalid_argument
  // if that would split a sequence.
  Table take(Indices ranks) const;
  // As sample_rows, and the same rows however they are cut into parts.
  Table sample(Index count, Index run, Random& random) const {
    return take(sample_ranks(counted_rows(), count, run, random));
  }

 private:
  Source with_empty_caches() const;
  Census census() const;
  void ask(std::string name, const std::function<void(Archive&)>& write_job,
           const std::function<void(Archive&)>& read_result) const;

  std::vector<Table> parts_;
  mutable std::vector<std::any> caches_;  // one for each of those
  Stream* stream_ = nullptr;
  RowFilter filter_;
  std::shared_ptr<std::optional<Census>> census_;
};

}  // namespace loadstone
