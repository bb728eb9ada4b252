#include "loadstone/emission/gaussian/tally.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/sparse.hpp"

namespace loadstone::emission {
namespace {

// Growing a tally takes longer than filling it, so a small sample gets all its room at once.
constexpr Index kReservedValues = 700;

std::uint64_t scrambled(double value) {
  std::uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return (bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
}

// A cell's part in its row's signature. A zero has none, so sparse and dense rows agree.
std::uint64_t mark_of(Index column, double cell) {
  const std::uint64_t bits = cell == 0 || std::isnan(cell) ? 0 : scrambled(cell);
  return (bits ^ bits >> 29) * (2 * column + 1);
}

struct Tallies {
  void operator+=(const Tallies& more) {
    for (Index c = 0; c < length(each); ++c) each[c] += more.each[c];
  }
  void fields(Archive& archive) { archive(each); }

  std::vector<Tally> each;
};

struct TallyJob {
  static constexpr const char* kName = "tally";
  using Result = Tallies;

  Tallies run(const Part& part) const {
    return part.table.is_sparse() ? of_sparse(part.table) : of_dense(part.table);
  }
  void fields(Archive& archive) { archive(columns, most); }

  Tallies zero(Index expected = 0) const {
    Tallies tallies{std::vector<Tally>(columns.size(), Tally(most))};
    for (Tally& tally : tallies.each) tally.reserve(expected);
    return tallies;
  }

  Tallies of_dense(const Table& table) const {
    const Index p = table.columns;
    const Standardiser as_given = Standardiser::centring(Vector::Zero(p));
    const Blocking blocking{std::clamp<Index>(100'000 / p, 16, 512), 100,
                            1.0 * most * length(columns)};
    return reduce(
        table, blocking, [&] { return zero(std::min({table.rows, most, kReservedValues})); },
        [&](Range rows, Tallies& tallies) {
          Matrix cells(p, rows.size);
          read_block(table, rows, {0, p}, as_given, cells);
          Vector weights(rows.size), signatures(rows.size);
          for (Index i = 0; i < rows.size; ++i) {
            std::uint64_t signature = 0;
            for (Index j = 0; j < p; ++j) signature += mark_of(j, cells(j, i));
            signatures[i] = signature;
            weights[i] = table.weight(rows.first + i);
          }
          for (Index c = 0; c < length(columns); ++c) {
            Tally& tally = tallies.each[c];
            for (Index i = 0; i < rows.size && !tally.gave_up(); ++i) {
              tally.add({cells(columns[c], i), weights[i], signatures[i]});
            }
          }
        });
  }

  // The zeros are what the stored cells leave. A few zeros are never taken for copies of one row.
  Tallies of_sparse(const Table& table) const {
    Tallies tallies = zero();
    Indices places(table.columns, -1), stored(columns.size());
    for (Index c = 0; c < length(columns); ++c) places[columns[c]] = c;
    Vector zeros = Vector::Constant(length(columns), total_weight(table));
    const SparseReader reader(table, {});
    SparseRow row;
    for (Index i = 0; i < table.rows; ++i) {
      if (i % 256 == 0) check_interrupt();
      const double weight = table.weight(i);
      if (weight == 0) continue;
      reader.read(i, row);
      std::uint64_t signature = 0;
      for (Index e = 0; e < row.size; ++e) signature += mark_of(row.columns[e], row.values[e]);
      for (Index e = 0; e < row.size; ++e) {
        const Index c = places[row.columns[e]];
        if (c < 0) continue;
        tallies.each[c].add({row.values[e], weight, static_cast<double>(signature)});
        zeros[c] -= weight;
        ++stored[c];
      }
    }
    const Index rows = counted_rows(table);
    for (Index c = 0; c < length(columns); ++c) {
      if (stored[c] < rows) tallies.each[c].add({0, zeros[c], -1, stored[c] + 1 < rows});
    }
    return tallies;
  }

  Indices columns;
  Index most;
};

}  // namespace

Tally::Entry& Tally::slot_of(double value) {
  std::size_t place = scrambled(value) >> shift_;
  while (slots_[place].weight > 0 && slots_[place].value != value) {
    place = (place + 1) & (slots_.size() - 1);
  }
  return slots_[place];
}

void Tally::reserve(Index values) {
  const std::vector<Entry> held = entries();
  while (4 * values > 3 * (Index{1} << (64 - shift_))) --shift_;
  slots_.assign(std::size_t{1} << (64 - shift_), {});
  for (const Entry& entry : held) slot_of(entry.value) = entry;
}

void Tally::add(const Entry& entry) {
  if (gave_up() || !(entry.weight > 0) || std::isnan(entry.value)) return;
  if (4 * size_ >= 3 * length(slots_)) reserve(size_ + 1);
  const double value = entry.value + 0.0;  // minus zero becomes zero
  Entry& slot = slot_of(value);
  if (slot.weight > 0) {
    slot.weight += entry.weight;
    slot.is_shared |= entry.is_shared | (entry.row != slot.row);
    return;
  }
  slot = {value, entry.weight, entry.row, entry.is_shared};
  if (++size_ > most_) slots_ = std::vector<Entry>();
}

void Tally::operator+=(const Tally& more) {
  if (more.gave_up()) *this = more;
  for (const Entry& entry : more.slots_) add(entry);
}

std::vector<Tally::Entry> Tally::entries() const {
  std::vector<Entry> held;
  held.reserve(size_);
  std::copy_if(slots_.begin(), slots_.end(), std::back_inserter(held),
               [](const Entry& entry) { return entry.weight > 0; });
  return held;
}

std::vector<Tally> tally_columns(const Source& source, const Indices& columns, Index most) {
  return source.reduce(TallyJob{columns, most}).each;
}

}  // namespace loadstone::emission
