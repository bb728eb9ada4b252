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
// For a stream the job becomes a request in bytes. Whoever holds the parts, in this process or in
// others, makes a Reduction of the request, adds parts or other Reductions' replies to it, and
// replies.

#pragma once

#include <any>
#include <functional>

#include "loadstone/base/archive.hpp"
#include "loadstone/data/table.hpp"

namespace loadstone {

struct Part {
  const Table& table;  // it has a row of positive weight
  Index number;
  std::any& cache;  // what the pass before left beside this part, or nothing
};

class Stream {
 public:
  virtual ~Stream() = default;
  virtual Index columns() const = 0;
  virtual bool can_repeat() const = 0;
  // The reply of a Reduction to which every part was added in order. The parts must not change.
  virtual std::string reduce(const std::string& request) = 0;
};

enum class Keep {
  all,
  observed,  // the rows that are not blank
  complete,
};

// What a job sees of each part.
struct RowFilter {
  Table of(const Table& part) const;
  void fields(Archive& archive) { archive(keep, fill); }

  Keep keep = Keep::all;
  Vector fill;  // for holes, if it is not empty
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
  void add(const Part& part) override { add_result(sum, job.run(part)); }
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
  Source(const Table& table) : parts_{table} {}
  explicit Source(std::vector<Table> parts) : parts_(std::move(parts)) {}
  // It refers to the stream.
  explicit Source(Stream& stream);

  Index columns() const { return stream_ ? stream_->columns() : parts_[0].columns; }
  bool is_stream() const { return stream_; }
  bool can_repeat() const { return !stream_ || stream_->can_repeat(); }
  // Empty for a stream.
  const std::vector<Table>& parts() const { return parts_; }
  // Null unless the rows are one table.
  const Table* table() const { return parts_.size() == 1 ? &parts_[0] : nullptr; }

  // For a stream, these take a pass if there has been none.
  Index counted_rows() const;
  double weight() const { return census().weight; }

  Source keeping(Keep keep) const;
  // Each hole reads as its column's value. It refers to `values`.
  Source filled(const Vector& values) const;

  // Throws NotFinite if the job does, or if there is no row.
  template <class Job>
  typename Job::Result reduce(Job job) const {
    std::optional<typename Job::Result> sum;
    if (stream_ && RunnerOf<Job>::enrolled) {
      ask(Job::kName, [&](Archive& request) { request(job); }, [&](Archive& reply) { reply(sum); });
    }
    for (Index number = 0; number < length(parts_); ++number) {
      std::any cache;
      if (has_counted_row(parts_[number]))
        add_result(sum, job.run({parts_[number], number, cache}));
    }
    if (!sum) throw NotFinite(0, true);
    return std::move(*sum);
  }

  // The rows of these ascending ranks among those of positive weight.
  Table take(Indices ranks) const;
  // As sample_rows, and the same rows however they are cut into parts.
  Table sample(Index count, Index run, Random& random) const {
    return take(sample_ranks(counted_rows(), count, run, random));
  }

 private:
  Census census() const;
  void ask(std::string name, const std::function<void(Archive&)>& write_job,
           const std::function<void(Archive&)>& read_result) const;

  std::vector<Table> parts_;
  Stream* stream_ = nullptr;
  RowFilter filter_;
  std::shared_ptr<std::optional<Census>> census_;
};

}  // namespace loadstone
