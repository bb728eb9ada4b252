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
      lengths.insert(lengths.end(), more.lengths.begin(), more.lengths.end());
    }
    void fields(Archive& archive) { archive(cells, weights, lengths); }

    Matrix cells;
    Vector weights;
    Indices lengths;  // of the sequences, if there are any
  };

  Result run(const Part& part) const {
    const Index first = first_ranks.at(part.number), end = first + counted_rows(part.table);
    Indices ranks_in_part(std::lower_bound(ranks.begin(), ranks.end(), first),
                          std::lower_bound(ranks.begin(), ranks.end(), end));
    for (Index& rank : ranks_in_part) rank -= first;
    const Table chosen = select_ranks(part.table, std::move(ranks_in_part));
    return {cells_of(chosen), row_weights(chosen), sequence_lengths(chosen)};
  }
  void fields(Archive& archive) { archive(ranks, first_ranks); }

  Indices ranks;
  Indices first_ranks;  // of each part
};

Indices rows_to_keep(const Table& table, Keep keep) {
  const Fingerprints fingerprints(table);
  const auto is_complete = [](std::uint64_t print) { return print == Fingerprints::kComplete; };
  const auto is_observed = [&](std::uint64_t print) { return print != fingerprints.blank; };
  const Indices* starts = table.sequence_starts.get();
  Indices kept;
  // An independent row is judged as a sequence of one.
  for (Index row = 0, next = 1, end; row < table.rows; row = end, ++next) {
    end = starts ? (*starts)[next] : next;
    const auto first = fingerprints.rows.begin() + row, last = fingerprints.rows.begin() + end;
    if (keep == Keep::complete ? std::all_of(first, last, is_complete)
                               : std::any_of(first, last, is_observed)) {
      while (row < end) kept.push_back(row++);
    }
  }
  return kept;
}

}  // namespace

Table RowFilter::of(const Table& part) const {
  Table seen = ignores_sequences ? without_sequences(part) : part;
  if (keep != Keep::all) {
    Indices kept = rows_to_keep(seen, keep);
    if (length(kept) < seen.rows) seen = select_rows(seen, std::move(kept));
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
    if (!bad_column_) runner_->add({seen, number, cache});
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

Source Source::with_empty_caches() const {
  Source source = stream_ ? *this : Source(parts_);
  source.filter_ = filter_;
  return source;
}

Source Source::keeping(Keep keep) const {
  Source kept = stream_ ? Source(*stream_) : Source(parts_);
  kept.filter_.ignores_sequences = filter_.ignores_sequences;
  kept.filter_.keep = keep;
  for (Table& part : kept.parts_) part = kept.filter_.of(part);
  return kept;
}

Source Source::filled(const Vector& values) const {
  Source source = with_empty_caches();
  if (stream_) source.filter_.fill = values;
  for (Table& part : source.parts_) part = loadstone::filled(part, values);
  return source;
}

Source Source::without_sequences() const {
  Source source = with_empty_caches();
  source.filter_.ignores_sequences = true;
  for (Table& part : source.parts_) part = loadstone::without_sequences(part);
  // A filter now judges each row by itself.
  return filter_.keep == Keep::all ? source : source.keeping(filter_.keep);
}

Table Source::take(Indices ranks) const {
  if (table()) return select_ranks(*table(), std::move(ranks));
  TakeJob job{std::move(ranks), {0}};
  for (Index count : census().counts) job.first_ranks.push_back(job.first_ranks.back() + count);
  TakeJob::Result rows = reduce(std::move(job));
  const Table taken = owning_table(std::move(rows.cells), std::move(rows.weights));
  return rows.lengths.empty() ? taken : with_sequences(taken, rows.lengths);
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
