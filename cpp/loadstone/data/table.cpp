#include "loadstone/data/table.hpp"

#include "loadstone/data/elements.hpp"
#include "loadstone/data/sequences.hpp"
#include "loadstone/kernels/products.hpp"
#include "loadstone/kernels/simd.hpp"

namespace loadstone {
namespace {

// The hardware foresees a few long streams, but not many short runs.
template <class T>
EIGEN_ALWAYS_INLINE void prefetch_run(const T* run, Index size) {
  for (Index i = 0; i < size; i += 64 / sizeof(T)) simd::prefetch(run + i);
}

template <class T>
void copy_sparse_rows(const T* cells, const Table& table, RowIndices rows, Range columns,
                      const Standardiser& standardiser, MatrixRef block) {
  const Vector &centre = standardiser.centre, &scale = standardiser.scale;
  for (Index i = 0; i < rows.size; ++i) {
    block.col(i) = (-centre.cwiseProduct(scale)).segment(columns.first, columns.size);
    with_stored(cells, table, rows[i], [&](auto values, auto stored, Index count) {
      Index e = std::lower_bound(stored, stored + count, columns.first) - stored;
      for (; e < count && stored[e] < columns.first + columns.size; ++e) {
        const Index j = stored[e];
        auto value = static_cast<double>(values[e]);
        if (table.fill && std::isnan(value)) value = table.fill[j];
        block(j - columns.first, i) = (value - centre[j]) * scale[j];
      }
    });
  }
}

// to[i] = convert(from[i], i), for cells that lie side by side.
template <class T, class Out, class Convert>
EIGEN_ALWAYS_INLINE void convert_run(const T* __restrict from, Index size, Out* __restrict to,
                                     Convert&& convert) {
  if constexpr (std::is_same_v<T, Eigen::half>) {
    constexpr Index kAtOnce = 256;
    float widened[kAtOnce];
    for (Index first = 0; first < size; first += kAtOnce) {
      const Index count = std::min(kAtOnce, size - first);
      simd::widen_halves(from + first, count, widened);
      for (Index i = 0; i < count; ++i) to[first + i] = convert(widened[i], first + i);
    }
  } else {
    for (Index i = 0; i < size; ++i) to[i] = convert(static_cast<double>(from[i]), i);
  }
}

template <class T, class Out>
void copy_rows(const T* cells, const Table& table, RowIndices rows, Range columns,
               const Standardiser& standardiser, RefOf<Out> block) {
  if constexpr (std::is_same_v<Out, double>) {
    if (table.is_sparse()) {
      return copy_sparse_rows(cells, table, rows, columns, standardiser, block);
    }
  }
  const double* __restrict centre = standardiser.centre.data() + columns.first;
  const double* __restrict scale = standardiser.scale.data() + columns.first;
  const auto convert = [=](double x, Index j) { return Out((x - centre[j]) * scale[j]); };
  const Index step = table.column_stride;
  const auto start = [&](Index i) {
    return cells + table.source_row(rows[i]) * table.row_stride + columns.first * step;
  };
  // Short rows that are scattered must be asked for several at a time.
  const bool is_scattered = step == 1 && (rows.list || table.selection) && columns.size < 512;
  const Index ahead = is_scattered ? 4 : 1;
  for (Index i = 1; i < std::min(ahead, rows.size); ++i) prefetch_run(start(i), columns.size);
  for (Index i = 0; i < rows.size; ++i) {
    const T* __restrict from = start(i);
    Out* __restrict to = block.col(i).data();
    if (step == 1) {
      if (i + ahead < rows.size)
        prefetch_run(start(i + ahead), std::min<Index>(columns.size, 1024));
      convert_run(from, columns.size, to, convert);
    } else {
      for (Index j = 0; j < columns.size; ++j) to[j] = convert(from[j * step], j);
    }
    if (!table.fill) continue;
    const double* __restrict fill = table.fill + columns.first;
    for (Index j = 0; j < columns.size; ++j) {
      const Out stand_in = convert(fill[j], j);
      to[j] = std::isnan(to[j]) ? stand_in : to[j];
    }
  }
}

template <class T, class Out>
void copy_columns(const T* cells, const Table& table, RowIndices rows, Range columns,
                  const Standardiser& standardiser, RefOf<Out> lanes) {
  constexpr Index kAhead = 8;
  const bool contiguous = table.row_stride == 1 && !rows.list && !table.selection;
  for (Index j = 0; j < columns.size; ++j) {
    const Index column = columns.first + j;
    const double centre = standardiser.centre[column], scale = standardiser.scale[column];
    const auto convert = [=](double x, Index) { return Out((x - centre) * scale); };
    const T* __restrict from = cells + column * table.column_stride;
    Out* __restrict to = lanes.col(j).data();
    if (contiguous) {
      from += rows.first;
      if (column + kAhead < table.columns) {
        prefetch_run(from + kAhead * table.column_stride, rows.size);
      }
      convert_run(from, rows.size, to, convert);
    } else {
      for (Index i = 0; i < rows.size; ++i) {
        to[i] = convert(from[table.source_row(rows[i]) * table.row_stride], i);
      }
    }
    if (!table.fill) continue;
    const Out stand_in = convert(table.fill[column], 0);
    for (Index i = 0; i < rows.size; ++i) to[i] = std::isnan(to[i]) ? stand_in : to[i];
  }
}

// Reading against the storage order goes through a buffer that stays in the first-level cache.
template <class Out>
struct Patches {
  static constexpr Index kLine = 64 / sizeof(Out), kCells = 256 * kLine;

  // Calls body(rows, columns) for patches of at most `height` rows that cover a block.
  template <class Body>
  static void cover(Index rows, Index columns, Index height, Body&& body) {
    const Index width = kCells / (kLine * divide_up(height, kLine)) / kLine * kLine;
    for (Index i = 0; i < divide_up(rows, height); ++i) {
      for (Index j = 0; j < divide_up(columns, width); ++j) {
        body(piece(i, height, rows), piece(j, width, columns));
      }
    }
  }

  Eigen::Map<MatrixOf<Out>, 0, Eigen::OuterStride<>> shaped(Index rows, Index columns) {
    return {buffer, rows, columns, Eigen::OuterStride<>(kLine * divide_up(rows, kLine))};
  }

  alignas(64) Out buffer[kCells];
};

// As with_cells, but floats are not compiled for long integers.
template <class Out, class Body>
void with_cells_for(const Table& table, Body&& body) {
  with_cells(table, [&](auto cells) {
    using Cell = std::remove_cv_t<std::remove_pointer_t<decltype(cells)>>;
    if constexpr (sizeof(Out) == 8 || sizeof(Cell) < 4 || std::is_floating_point_v<Cell>) {
      body(cells);
    } else {
      throw std::logic_error("These cells cannot be read as floats.");
    }
  });
}

template <class Out>
void read_any_block(const Table& table, RowIndices rows, Range columns,
                    const Standardiser& standardiser, RefOf<Out>& block) {
  with_cells_for<Out>(table, [&](auto cells) {
    if (table.stored_by_rows()) return copy_rows(cells, table, rows, columns, standardiser, block);
    Patches<Out> patches;
    patches.cover(rows.size, columns.size, std::clamp<Index>(rows.size, 1, 256),
                  [&](Range i, Range j) {
                    RefOf<Out> patch = patches.shaped(i.size, j.size);
                    copy_columns(cells, table, rows.some(i), {columns.first + j.first, j.size},
                                 standardiser, patch);
                    transpose(block.block(j.first, i.first, j.size, i.size), patch);
                  });
  });
}

template <class Out>
void read_any_lanes(const Table& table, RowIndices rows, Range columns,
                    const Standardiser& standardiser, RefOf<Out>& lanes) {
  with_cells_for<Out>(table, [&](auto cells) {
    if (!table.stored_by_rows()) {
      return copy_columns(cells, table, rows, columns, standardiser, lanes);
    }
    Patches<Out> patches;
    patches.cover(rows.size, columns.size, patches.kLine, [&](Range i, Range j) {
      RefOf<Out> patch = patches.shaped(j.size, i.size);
      copy_rows(cells, table, rows.some(i), {columns.first + j.first, j.size}, standardiser, patch);
      transpose(lanes.block(i.first, j.first, i.size, j.size), patch);
    });
  });
}

}  // namespace

void read_block(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, MatrixRef block) {
  read_any_block(table, rows, columns, standardiser, block);
}
void read_block(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, RefOf<float> block) {
  read_any_block(table, rows, columns, standardiser, block);
}

void read_lanes(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, MatrixRef lanes) {
  read_any_lanes(table, rows, columns, standardiser, lanes);
}
void read_lanes(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, RefOf<float> lanes) {
  read_any_lanes(table, rows, columns, standardiser, lanes);
}

Lookahead lookahead(const Table& table, Range rows, Range columns, double products_per_cell) {
  rows.size = std::min(rows.size, table.rows - rows.first);
  columns.size = std::min(columns.size, table.columns - columns.first);
  const bool by_rows = table.stored_by_rows();
  if (table.is_sparse() || table.selection || std::min(rows.size, columns.size) <= 0 ||
      (by_rows ? table.column_stride : table.row_stride) != 1) {
    return {};
  }
  Lookahead next;
  with_cells(table, [&](auto cells) {
    constexpr Index kBytes = sizeof *cells;
    Index size = by_rows ? columns.size : rows.size, count = by_rows ? rows.size : columns.size;
    const Index stride = by_rows ? table.row_stride : table.column_stride;
    if (stride == size) size *= std::exchange(count, 1);
    next = {cells + rows.first * table.row_stride + columns.first * table.column_stride,
            size * kBytes, stride * kBytes, count, kBytes / products_per_cell};
  });
  return next;
}

void apply_root_weights(const Table& table, RowIndices rows, MatrixRef block) {
  if (!table.weights) return;
  for (Index i = 0; i < rows.size; ++i) block.col(i) *= std::sqrt(table.weight(rows[i]));
}

Table select_rows(const Table& table, Indices rows) {
  Table selected = table;
  if (table.sequence_starts) {
    selected.sequence_starts = std::make_shared<const Indices>(sequence_starts_among(table, rows));
  }
  for (Index& row : rows) row = table.source_row(row);
  selected.rows = length(rows);
  selected.selection = std::make_shared<const Indices>(std::move(rows));
  return selected;
}

double total_weight(const Table& table) {
  double total = table.weights ? 0 : table.rows;
  for (Index row = 0; table.weights && row < table.rows; ++row) total += table.weight(row);
  return total;
}

Index counted_rows(const Table& table) {
  Index count = table.weights ? 0 : table.rows;
  for (Index row = 0; table.weights && row < table.rows; ++row) count += table.weight(row) > 0;
  return count;
}

bool has_counted_row(const Table& table) {
  for (Index row = 0; row < table.rows; ++row) {
    if (table.weight(row) > 0) return true;
  }
  return false;
}

Vector row_weights(const Table& table) {
  return Vector::NullaryExpr(table.rows, [&](Index row) { return table.weight(row); });
}

Matrix cells_of(const Table& table) {
  const Index p = table.columns;
  Matrix cells(p, table.rows);
  read_block(table, Range{0, table.rows}, {0, p}, Standardiser::centring(Vector::Zero(p)), cells);
  return cells;
}

Table view_of_rows(const double* cells, Index rows, Index columns) {
  Table table;
  table.cells = cells;
  table.rows = rows;
  table.columns = table.row_stride = columns;
  table.column_stride = 1;
  return table;
}

Table owning_table(Matrix cells, Vector weights) {
  const auto held =
      std::make_shared<std::pair<Matrix, Vector>>(std::move(cells), std::move(weights));
  Table table = view_of_rows(held->first.data(), held->first.cols(), held->first.rows());
  table.weights = held->second.data();
  table.owner = held;
  return table;
}

Table select_ranks(const Table& table, Indices ranks) {
  for (Index row = 0, rank = 0, next = 0; table.weights && next < length(ranks); ++row) {
    if (table.weight(row) > 0 && rank++ == ranks[next]) ranks[next++] = row;
  }
  return select_rows(table, std::move(ranks));
}

Indices sample_ranks(Index eligible, Index count, Index run, Random& random) {
  // One run from each of equal strata.
  const Index strata = std::min(divide_up(count, run), eligible);
  Indices ranks;
  for (Index stratum = 0; stratum < strata; ++stratum) {
    const Index first = eligible * stratum / strata, end = eligible * (stratum + 1) / strata;
    const Index size = std::min(run, end - first);
    const Index start = first + random.below(end - first - size + 1);
    for (Index i = 0; i < size; ++i) ranks.push_back(start + i);
  }
  return ranks;
}

}  // namespace loadstone
