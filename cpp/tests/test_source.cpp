#include <map>

#include "check.hpp"
#include "loadstone/data/source.hpp"

namespace loadstone::tests {
namespace {

// Parts that are reached only by requests in bytes, each through a Reduction of its own.
struct Workers final : Stream {
  explicit Workers(std::vector<Table> tables) : parts(std::move(tables)) {}
  Index columns() const override { return parts[0].columns; }
  bool can_repeat() const override { return true; }
  std::string reduce(const std::string& request) override {
    Reduction all(request);
    for (Index number = 0; number < length(parts); ++number) {
      Reduction one(request);
      one.add_part(parts[number], number, caches[number]);
      all.add_reply(one.reply());
    }
    return all.reply();
  }

  std::vector<Table> parts;
  std::map<Index, std::any> caches;
};

// As one table, as several, and as a stream. body(source, the number of its parts)
void in_every_source(const Table& table, const std::function<void(const Source&, Index)>& body) {
  const std::vector<Table> parts = cut_into_parts(table, 4);
  Workers workers(parts);
  body(table, 1);
  body(Source(parts), length(parts));
  body(Source(workers), length(parts));
}

// Ten rows of one column, each of which holds its number.
Table numbered(const Indices& holes = {}, const Vector& weights = Vector::Ones(10)) {
  Matrix cells = Vector::LinSpaced(10, 0, 9).transpose();
  for (Index row : holes) cells(0, row) = std::nan("");
  return owning_table(cells, weights);
}

bool is_refused(const std::function<void()>& body) {
  try {
    body();
  } catch (const std::invalid_argument&) {
    return true;
  }
  return false;
}

struct VisitJob {
  static constexpr const char* kName = "test visits";
  using Result = Index;
  Index run(const Part& part) const { return ++part.cached<Index>(); }
  void fields(Archive&) {}
};

Index scaling_runs = 0;

struct ScaleJob {
  static constexpr const char* kName = "test scale";
  using Value = double;
  std::vector<double> run(const Part& part) const {
    ++scaling_runs;
    const Matrix cells = factor * cells_of(part.table);
    return {cells.data(), cells.data() + cells.size()};
  }
  void fields(Archive& archive) { archive(factor); }

  double factor;
};

struct SumScaledJob {
  static constexpr const char* kName = "test sum";
  using Result = double;
  double run(const Part& part) const {
    const std::vector<double>& values = mapped(scaling, part);
    return Vector::Map(values.data(), length(values)).sum();
  }
  void fields(Archive& archive) { archive(scaling); }

  ScaleJob scaling;
};

// Each row's place in its sequence.
struct StepJob {
  static constexpr const char* kName = "test steps";
  using Value = Index;
  Indices run(const Part& part) const {
    Indices steps;
    for (Range sequence : part.sequences()) {
      for (Index step = 0; step < sequence.size; ++step) steps.push_back(step);
    }
    return steps;
  }
  void fields(Archive&) {}
};

const Test cache_lasts("a cache lasts from pass to pass, wherever the rows are", [] {
  in_every_source(numbered(), [](const Source& source, Index parts) {
    for (Index pass : {1, 2, 3}) expect(source.reduce(VisitJob{}) == pass * parts, {pass, parts});
  });
});

const Test cache_is_copied("in memory, a copy of a source has a copy of its cache", [] {
  const Source source = numbered();
  source.reduce(VisitJob{});
  const Source copy = source;
  expect(copy.reduce(VisitJob{}) == 2 && source.cached<Index>() == 1, {});
  expect(source.keeping(Keep::observed).reduce(VisitJob{}) == 1, {});
});

const Test map_is_ordered("map gives every row in order, even in a part of no weight", [] {
  Vector weights = Vector::Ones(10);
  weights.segment(4, 4).setZero();
  in_every_source(numbered({}, weights), [](const Source& source, Index parts) {
    const std::vector<double> expected{0, 2, 4, 6, 8, 10, 12, 14, 16, 18};
    expect(source.map(ScaleJob{2}) == expected, {parts});
  });
});

const Test map_stays("values left beside the parts are computed again only for another job", [] {
  in_every_source(numbered(), [](const Source& source, Index parts) {
    scaling_runs = 0;
    source.map_to_cache(ScaleJob{2});
    expect(source.reduce(SumScaledJob{{2}}) == 90 && scaling_runs == parts, {parts});
    expect(source.reduce(SumScaledJob{{3}}) == 135 && scaling_runs == 2 * parts, {parts});
  });
});

const Test sequences_are_whole("a job sees whole sequences, even one longer than a part", [] {
  in_every_source(with_sequences(numbered(), {1, 2, 5, 2}), [](const Source& source, Index parts) {
    expect(source.map(StepJob{}) == Indices{0, 0, 1, 0, 1, 2, 3, 4, 0, 1}, {parts});
    expect(parts == 1 || parts == 3, {parts});
  });
});

const Test filters_keep_sequences("a filter keeps or drops a sequence whole", [] {
  const Table table = with_sequences(numbered({1, 2, 5}), {1, 2, 5, 2});
  in_every_source(table, [](const Source& source, Index parts) {
    expect(source.keeping(Keep::observed).map(StepJob{}) == Indices{0, 0, 1, 2, 3, 4, 0, 1},
           {parts});
    expect(source.keeping(Keep::complete).map(StepJob{}) == Indices{0, 0, 1}, {parts});
    expect(source.without_sequences().keeping(Keep::complete).counted_rows() == 7, {parts});
    expect(source.keeping(Keep::observed).without_sequences().counted_rows() == 7, {parts});
  });
});

const Test splits_are_refused("rows are taken only as whole sequences", [] {
  const Table table = with_sequences(numbered(), {1, 2, 5, 2});
  in_every_source(table, [](const Source& source, Index parts) {
    expect(sequence_lengths(source.take({1, 2, 8, 9})) == Indices{2, 2}, {parts});
    expect(is_refused([&] { source.take({1}); }) && is_refused([&] { source.take({2}); }), {parts});
    expect(source.without_sequences().take({2}).rows == 1, {parts});
  });
  expect(is_refused([&] { select_rows(table, {2, 1}); }), {});
  expect(sequence_lengths(copy_table(select_rows(table, {8, 9, 0}))) == Indices{2, 1}, {});
});

const Test lengths_are_checked("lengths must be positive, and add up to the rows", [] {
  for (const Indices& lengths : {Indices{4, 5}, {4, 7}, {10, 0}, {11, -1}}) {
    expect(is_refused([&] { with_sequences(numbered(), lengths); }), {lengths[0], lengths[1]});
  }
});

}  // namespace
}  // namespace loadstone::tests
