#include "loadstone/data/source.hpp"

#include <map>
#include <numeric>

#include "loadstone/data/fingerprints.hpp"

namespace loadstone {
namespace {

std::map<std::string, Reduction::MakeRunner>& known_jobs() {
  static std::map<std::string, Reduction::MakeRunner> jobs;
  return jobs;
}

struct CountJob {
  static constexpr const char* kName = "count";
  struct Result {
    void operator+=(const Result&) {}
    void fields(Archive&) {}
  };
  Result run(const Part&) const { return {}; }
  void fields(Archive&) {}
};

struct TakeJob {
  static constexpr const char* kName = "take";
  struct Result {
    void operator+=(const Result& more) {
      const Index added = more.weights.size();
      cells.conservativeResize(cells.rows(), cells.cols() + added);
      weights.conservativeResize(cells.cols());
      cells.rightCols(added) = more.cells;
      weights.tail(added) = more.weights;
    }
    void fields(Archive& archive) { archive(cells, weights); }

    Matrix cells;
    Vector weights;
  };

  Result run(const Part& part) const {
    const Index first = first_ranks.at(part.number), end = first + counted_rows(part.table);
    Indices own(std::lower_bound(ranks.begin(), ranks.end(), first),
                std::lower_bound(ranks.begin(), ranks.end(), end));
    for (Index& rank : own) rank -= first;
    const Table chosen = select_ranks(part.table, std::move(own));
    return {cells_of(chosen), row_weights(chosen)};
  }
  void fields(Archive& archive) { archive(ranks, first_ranks); }

  Indices ranks;
  Indices first_ranks;  // of each part
};

}  // namespace

Table RowFilter::of(const Table& part) const {
  Table seen = part;
  if (keep != Keep::all) {
    const Fingerprints fingerprints(part);
    Indices kept;
    for (Index row = 0; row < part.rows; ++row) {
      const std::uint64_t print = fingerprints.rows[row];
      if (keep == Keep::complete ? print == Fingerprints::kComplete : print != fingerprints.blank)
        kept.push_back(row);
    }
    if (length(kept) < part.rows) seen = select_rows(part, std::move(kept));
  }
  return fill.size() > 0 ? filled(seen, fill) : seen;
}

void Census::add(const Table& part) {
  counts.push_back(counted_rows(part));
  weight += total_weight(part);
}

bool Reduction::enrol(const std::string& name, MakeRunner make) {
  known_jobs()[name] = make;
  return true;
}

Reduction::Reduction(std::string_view request) {
  Archive archive(request);
  std::string name;
  archive(name, filter_);
  runner_ = known_jobs().at(name)(archive);
}

void Reduction::add_part(const Table& part, Index number, std::any& cache) {
  const Table seen = filter_.of(part);
  census_.add(seen);
  try {
    if (census_.counts.back() > 0 && !bad_column_) runner_->add({seen, number, cache});
  } catch (const NotFinite& error) {
    bad_column_ = error.column;
  }
}

void Reduction::add_reply(std::string_view reply) {
  Archive archive(reply);
  std::optional<Index> bad_column;
  Census more;
  archive(bad_column, more);
  if (!bad_column_) bad_column_ = bad_column;
  census_.counts.insert(census_.counts.end(), more.counts.begin(), more.counts.end());
  census_.weight += more.weight;
  runner_->add(archive);
}

std::string Reduction::reply() {
  Archive archive;
  archive(bad_column_, census_);
  runner_->write(archive);
  return std::move(archive.written());
}

Source::Source(Stream& stream)
    : stream_(&stream), census_(std::make_shared<std::optional<Census>>()) {}

Index Source::counted_rows() const {
  const Indices counts = census().counts;
  return std::accumulate(counts.begin(), counts.end(), Index{0});
}

Census Source::census() const {
  if (stream_ && !*census_) {
    const auto nothing = [](Archive&) {};
    if (RunnerOf<CountJob>::enrolled) ask(CountJob::kName, nothing, nothing);
  }
  Census census = stream_ ? **census_ : Census{};
  for (const Table& part : parts_) census.add(part);
  return census;
}

Source Source::keeping(Keep keep) const {
  Source kept = stream_ ? Source(*stream_) : *this;
  kept.filter_.keep = keep;
  for (Table& part : kept.parts_) part = kept.filter_.of(part);
  return kept;
}

Source Source::filled(const Vector& values) const {
  Source source = *this;
  if (stream_) source.filter_.fill = values;
  for (Table& part : source.parts_) part = loadstone::filled(part, values);
  return source;
}

Table Source::take(Indices ranks) const {
  if (table()) return select_ranks(*table(), std::move(ranks));
  TakeJob job{std::move(ranks), {0}};
  for (Index count : census().counts) job.first_ranks.push_back(job.first_ranks.back() + count);
  TakeJob::Result rows = reduce(std::move(job));
  return owning_table(std::move(rows.cells), std::move(rows.weights));
}

void Source::ask(std::string name, const std::function<void(Archive&)>& write_job,
                 const std::function<void(Archive&)>& read_result) const {
  Archive request;
  RowFilter view = filter_;
  request(name, view);
  write_job(request);
  const std::string bytes = stream_->reduce(request.written());
  Archive reply(bytes);
  std::optional<Index> bad_column;
  Census census;
  reply(bad_column, census);
  if (bad_column) throw NotFinite(*bad_column);
  *census_ = std::move(census);
  read_result(reply);
}

}  // namespace loadstone
