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

template <class T>
void copy_rows(const T* cells, const Table& table, RowIndices rows, Range columns,
               const Standardiser& standardiser, MatrixRef block) {
  if (table.is_sparse()) return copy_sparse_rows(cells, table, rows, columns, standardiser, block);
  const double* __restrict centre = standardiser.centre.data() + columns.first;
  const double* __restrict scale = standardiser.scale.data() + columns.first;
  const Index step = table.column_stride;
  const auto start = [&](Index i) {
    return cells + table.source_row(rows[i]) * table.row_stride + columns.first * step;
  };
  for (Index i = 0; i < rows.size; ++i) {
    const T* __restrict from = start(i);
    double* __restrict to = block.col(i).data();
    if (step == 1) {
      if (i + 2 < rows.size) prefetch_run(start(i + 2), std::min<Index>(columns.size, 256));
      for (Index j = 0; j < columns.size; ++j) to[j] = (from[j] - centre[j]) * scale[j];
    } else {
      for (Index j = 0; j < columns.size; ++j) to[j] = (from[j * step] - centre[j]) * scale[j];
    }
    if (!table.fill) continue;
    const double* __restrict fill = table.fill + columns.first;
    for (Index j = 0; j < columns.size; ++j) {
      const double stand_in = (fill[j] - centre[j]) * scale[j];
      to[j] = std::isnan(to[j]) ? stand_in : to[j];
    }
  }
}

template <class T>
void copy_columns(const T* cells, const Table& table, RowIndices rows, Range columns,
                  const Standardiser& standardiser, MatrixRef lanes) {
  constexpr Index kAhead = 8;
  const bool contiguous = table.row_stride == 1 && !rows.list && !table.selection;
  for (Index j = 0; j < columns.size; ++j) {
    const Index column = columns.first + j;
    const double centre = standardiser.centre[column], scale = standardiser.scale[column];
    const T* __restrict from = cells + column * table.column_stride;
    double* __restrict to = lanes.col(j).data();
    if (contiguous) {
      from += rows.first;
      if (column + kAhead < table.columns) {
        prefetch_run(from + kAhead * table.column_stride, rows.size);
      }
      for (Index i = 0; i < rows.size; ++i) to[i] = (from[i] - centre) * scale;
    } else {
      for (Index i = 0; i < rows.size; ++i) {
        to[i] = (from[table.source_row(rows[i]) * table.row_stride] - centre) * scale;
      }
    }
    if (!table.fill) continue;
    const double stand_in = (table.fill[column] - centre) * scale;
    for (Index i = 0; i < rows.size; ++i) to[i] = std::isnan(to[i]) ? stand_in : to[i];
  }
}

// Reading against the storage order goes through a buffer that stays in the first-level cache.
constexpr Index kBufferCells = 2048;

// Calls body(rows, columns, buffer) for patches of at most `height` rows that cover a block.
template <class Body>
void for_each_patch(Index rows, Index columns, Index height, Body&& body) {
  alignas(64) double buffer[kBufferCells];
  const Index width = kBufferCells / (8 * divide_up(height, 8)) / 8 * 8;
  for (Index i = 0; i < divide_up(rows, height); ++i) {
    for (Index j = 0; j < divide_up(columns, width); ++j) {
      body(piece(i, height, rows), piece(j, width, columns), buffer);
    }
  }
}

Eigen::Map<Matrix, 0, Eigen::OuterStride<>> shaped(double* buffer, Index rows, Index columns) {
  return {buffer, rows, columns, Eigen::OuterStride<>(8 * divide_up(rows, 8))};
}

}  // namespace

void read_block(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, MatrixRef block) {
  with_cells(table, [&](auto cells) {
    if (table.stored_by_rows()) return copy_rows(cells, table, rows, columns, standardiser, block);
    const Index height = std::clamp<Index>(rows.size, 1, 256);
    for_each_patch(rows.size, columns.size, height, [&](Range i, Range j, double* buffer) {
      auto patch = shaped(buffer, i.size, j.size);
      copy_columns(cells, table, rows.some(i), {columns.first + j.first, j.size}, standardiser,
                   patch);
      transpose(block.block(j.first, i.first, j.size, i.size), patch);
    });
  });
}

void read_lanes(const Table& table, RowIndices rows, Range columns,
                const Standardiser& standardiser, MatrixRef lanes) {
  with_cells(table, [&](auto cells) {
    if (!table.stored_by_rows()) {
      return copy_columns(cells, table, rows, columns, standardiser, lanes);
    }
    for_each_patch(rows.size, columns.size, 8, [&](Range i, Range j, double* buffer) {
      auto patch = shaped(buffer, j.size, i.size);
      copy_rows(cells, table, rows.some(i), {columns.first + j.first, j.size}, standardiser, patch);
      transpose(lanes.block(i.first, j.first, i.size, j.size), patch);
    });
  });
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
    // A step of a kernel is 48 multiplications, and fetches at most one cache line.
    const auto pace = static_cast<Index>(std::min(64.0, 1 + 48 * kBytes / products_per_cell));
    next = {cells + rows.first * table.row_stride + columns.first * table.column_stride,
            size * kBytes, stride * kBytes, count, pace};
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
