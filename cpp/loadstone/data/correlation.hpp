// The correlation matrix R of the varying columns, as an operator B -> R B.
//
// It is served by a stored matrix, or straight from the standardised rows Z as Z'(Z B) / n.
// Storing costs n p^2 operations once; a product from the rows costs 4 n p r each time, for r
// columns of B. A fit needs only a handful of products unless its factors are weak, so the operator
// starts from the rows where a handful is cheaper, and stores the matrix after all once the
// products have cost half of what storing would.

#pragma once

#include <optional>

#include "loadstone/data/moments.hpp"

namespace loadstone {

constexpr Index kMostStoredColumns = 8192;

// Whether to store the matrix from the start, for products with about `width` columns.
bool worth_storing(const Source& source, Index width);

class Correlation {
 public:
  // Stored if the moments have a covariance. Otherwise `source` must be given, and outlive this.
  Correlation(const Moments& moments, const std::optional<Source>& source);

  // The products of the columns as this standardiser gives them, for those whose scale is not zero.
  Correlation(const Moments& moments, const std::optional<Source>& source,
              const Standardiser& standardiser);

  // The same for a subset of the rows, by their own means and variances.
  Correlation of_sample(const Table& sample) const;

  Index size() const { return length(columns_); }
  double weight() const { return weight_; }
  // The rows that count, however they are weighted.
  double rows() const { return source_ ? source_->counted_rows() : weight_; }
  // The table's column for each of R's.
  const Indices& columns() const { return columns_; }
  const Vector& diagonal() const { return diagonal_; }
  // The most variance that rounding to float32 has added to a column.
  double rounding() const;

  bool is_stored() const { return matrix_.size() > 0; }
  // Stores the matrix if it is not stored yet.
  const Matrix& matrix();

  // From now on it stands for R - diag(amounts).
  void reduce_diagonal(const Vector& amounts);

  // result = R b. Threads may share the operator once it is stored.
  void apply(const ConstMatrixRef& b, MatrixRef result);

 private:
  Correlation() = default;
  void store(const Moments& moments);
  void apply_from_rows(const ConstMatrixRef& b, MatrixRef result) const;

  std::optional<Source> source_;
  Standardiser standardiser_;
  Indices columns_;
  double weight_ = 0;
  Matrix matrix_;
  Vector diagonal_, reduction_;
  double work_on_rows_ = 0;
};

}  // namespace loadstone
