// The correlation matrix R of the varying columns, as an operator B -> R B.
//
// It is served by a stored matrix, or straight from the standardised rows Z as Z'(Z B) / n.
// Storing costs n p^2 operations once; a product from the rows costs 4 n p r each time, for r
// columns of B. A fit needs only a handful of products unless its factors are weak, so the operator
// starts from the rows where a handful is cheaper, and stores the matrix after all once the
// products have cost half of what storing would.
//
// A solver may allow floats in both. It must then judge whether error() is small enough for what it
// has found, and otherwise refine() the operator and go on.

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

  // From now on, products with the rows may be taken in single precision.
  void allow_floats() { precision_ = Precision::single; }
  // Rounds vectors to floats if a product with them would, so that its result is theirs.
  void round_for_product(MatrixRef b) const;
  // The typical error of an entry, which floats have left in the matrix or in any product so far.
  double error() const { return error_; }
  // Goes back to doubles.
  void refine();
  // The moments that it had to find for that, if any.
  std::optional<Moments>& refined_moments() { return refined_moments_; }

  bool is_stored() const { return matrix_.size() > 0; }
  // Stores the matrix if it is not stored yet.
  const Matrix& matrix();

  // From now on it stands for R - diag(amounts).
  void reduce_diagonal(const Vector& amounts);

  // result = R b. Threads may share the operator once it is stored.
  void apply(const ConstMatrixRef& b, MatrixRef result);

  // Keeps a copy of a stored matrix in floats, if it is large enough to gain by that.
  void prepare_rough_products();
  bool has_rough_products() const { return rough_.size() > 0; }
  // result += R b, to seven digits.
  void add_rough_product(const ConstMatrixRef& b, MatrixRef result) const;
  // result = R b, for one thread's run of vectors that differ less and less. If they are large, it
  // adds a rough product of the difference to the last result.
  void apply_next(const ConstMatrixRef& b, MatrixRef result);

 private:
  Correlation() = default;
  bool multiplies_floats(Index width) const;
  void forget_products();
  void store(const Moments& moments);
  void apply_from_rows(const ConstMatrixRef& b, MatrixRef result);

  std::optional<Source> source_;
  Standardiser standardiser_;
  Indices columns_;
  double weight_ = 0;
  Matrix matrix_;
  MatrixOf<float> rough_;  // in strips of rows, one after another
  Matrix last_vectors_, last_images_;
  Vector diagonal_, reduction_;
  double work_on_rows_ = 0;
  Precision precision_ = Precision::full;
  double error_ = 0;
  std::optional<Moments> refined_moments_;
};

}  // namespace loadstone
