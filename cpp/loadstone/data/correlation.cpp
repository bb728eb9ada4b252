#include "loadstone/data/correlation.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/row_products.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone {
namespace {

constexpr Index kAlwaysStoredColumns = 256;
// Reading a stream again costs about as much as this many columns of the matrix.
constexpr Index kStreamColumns = 4096;
constexpr double kUsualProducts = 5;

// The matrix must not be much larger than the cells.
bool may_store(const Source& source) {
  const double density = source.table() ? std::min(1.0, 4 * source.table()->density) : 1;
  return source.columns() <=
         std::min<double>(1.25 * density * source.counted_rows(), kMostStoredColumns);
}

double product_work_per_cell(Index width) { return 4.0 * width + kReadWork; }

}  // namespace

bool worth_storing(const Source& source, Index width) {
  const Index p = source.columns();
  if (p <= std::max(kAlwaysStoredColumns, 4 * width)) return true;
  if (source.is_stream()) return p <= (source.can_repeat() ? kStreamColumns : kMostStoredColumns);
  return may_store(source) && p <= kUsualProducts * product_work_per_cell(width);
}

Correlation::Correlation(const Moments& moments, const std::optional<Source>& source)
    : source_(source),
      standardiser_(standardiser_of(moments)),
      columns_(varying_columns(moments)),
      weight_(moments.weight),
      diagonal_(Vector::Ones(size())) {
  if (moments.has_covariance()) store(moments);
}

Correlation::Correlation(const Moments& moments, const std::optional<Source>& source,
                         const Standardiser& standardiser)
    : source_(source), standardiser_(standardiser), weight_(moments.weight) {
  for (Index j = 0; j < moments.mean.size(); ++j) {
    if (standardiser.scale[j] > 0) columns_.push_back(j);
  }
  const Vector squares = moments.variance + (moments.mean - standardiser.centre).cwiseAbs2();
  diagonal_ = squares.cwiseProduct(standardiser.scale.cwiseAbs2())(columns_);
  if (moments.has_covariance()) store(moments);
}

Correlation Correlation::of_sample(const Table& sample) const {
  const Moments moments = compute_moments(sample, Second::diagonal);
  Correlation correlation;
  correlation.source_ = sample;
  correlation.standardiser_ = standardiser_of(moments);
  correlation.columns_ = columns_;
  correlation.weight_ = moments.weight;
  correlation.diagonal_ = diagonal_;
  return correlation;
}

double Correlation::rounding() const {
  if (!source_ || !source_->table() || source_->table()->element != Element::f32) return 0;
  return 0x1p-48 / 3 *
         standardiser_.centre.cwiseProduct(standardiser_.scale).cwiseAbs2().maxCoeff();
}

void Correlation::store(const Moments& moments) {
  const Vector scale = standardiser_.scale(columns_);
  matrix_.resize(size(), size());
  for (Index j = 0; j < size(); ++j) {
    const double* column = moments.covariance.col(columns_[j]).data();
    for (Index i = 0; i < size(); ++i) matrix_(i, j) = column[columns_[i]] * (scale[i] * scale[j]);
  }
  const Vector offset = (moments.mean - standardiser_.centre)(columns_).cwiseProduct(scale);
  if (!offset.isZero(0)) add_product(matrix_, offset, offset.transpose());
  matrix_.diagonal() = diagonal_;
  if (reduction_.size() > 0) matrix_.diagonal() -= reduction_;
}

void Correlation::reduce_diagonal(const Vector& amounts) {
  reduction_ = amounts;
  if (is_stored()) matrix_.diagonal() = diagonal_ - amounts;
}

const Matrix& Correlation::matrix() {
  if (!is_stored()) store(compute_moments(*source_, Second::full));
  return matrix_;
}

void Correlation::apply(const ConstMatrixRef& b, MatrixRef result) {
  if (!is_stored()) {
    const bool slow =
        work_on_rows_ > std::max(0.5 * size(), kUsualProducts * product_work_per_cell(b.cols()));
    if (!(slow && may_store(*source_))) {
      work_on_rows_ += product_work_per_cell(b.cols());
      return apply_from_rows(b, result);
    }
  }
  constexpr Index kStrip = 48;
  const Matrix& stored = matrix();
  parallel_for(divide_up(size(), kStrip), 2.0 * stored.size() * b.cols(), [&](Index strip, int) {
    const auto [first, count] = piece(strip, kStrip, size());
    result.middleRows(first, count) =
        inner_products(b, stored.middleCols(first, count)).transpose();
  });
}

void Correlation::apply_from_rows(const ConstMatrixRef& b, MatrixRef result) const {
  const Index p = source_->columns();
  if (size() == p) {
    multiply_by_rows(*source_, standardiser_, b, result);
  } else {
    Matrix padded = Matrix::Zero(p, b.cols()), padded_result(p, b.cols());
    padded(columns_, Eigen::all) = b;
    multiply_by_rows(*source_, standardiser_, padded, padded_result);
    result = padded_result(columns_, Eigen::all);
  }
  result /= weight_;
  if (reduction_.size() > 0) result -= reduction_.asDiagonal() * b;
}

}  // namespace loadstone
