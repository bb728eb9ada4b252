#include "loadstone/data/correlation.hpp"

#include "loadstone/data/passes.hpp"
#include "loadstone/data/row_products.hpp"
#include "loadstone/kernels/tall.hpp"

namespace loadstone {
namespace {

constexpr Index kAlwaysStoredColumns = 256;
// Reading a stream again costs about as much as this many columns of the matrix.
constexpr Index kStreamColumns = 4096;
constexpr Index kSmallMatrixColumns = 640;
constexpr Index kFewestRoughColumns = 96, kRoughStrip = kTileHeight<float>;
constexpr double kUsualProducts = 5;
// A product in floats is as if the correlations were off by about this much.
constexpr double kProductError = 3e-8;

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
  // So few rows cost less to multiply out than the many products that they will need.
  if (p <= kSmallMatrixColumns && source.counted_rows() <= 4 * p && 4 * source.counted_rows() >= p)
    return true;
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
  correlation.precision_ = precision_;
  return correlation;
}

double Correlation::rounding() const {
  if (!source_ || !source_->table() || !source_->table()->holds_short_floats()) return 0;
  return 0x1p-48 / 3 *
         standardiser_.centre.cwiseProduct(standardiser_.scale).cwiseAbs2().maxCoeff();
}

void Correlation::store(const Moments& moments) {
  const Vector scale = standardiser_.scale(columns_);
  error_ = std::max(error_, moments.error);
  matrix_.resize(size(), size());
  forget_products();
  for (Index j = 0; j < size(); ++j) {
    const double* column = moments.covariance.col(columns_[j]).data();
    if (size() == moments.mean.size()) {
      matrix_.col(j) = moments.covariance.col(j).cwiseProduct(scale * scale[j]);
      continue;
    }
    for (Index i = 0; i < size(); ++i) matrix_(i, j) = column[columns_[i]] * (scale[i] * scale[j]);
  }
  const Vector offset = (moments.mean - standardiser_.centre)(columns_).cwiseProduct(scale);
  if (!offset.isZero(0)) add_product(matrix_, offset, offset.transpose());
  matrix_.diagonal() = diagonal_;
  if (reduction_.size() > 0) matrix_.diagonal() -= reduction_;
}

void Correlation::forget_products() {
  rough_ = MatrixOf<float>();
  last_vectors_ = Matrix();
}

void Correlation::reduce_diagonal(const Vector& amounts) {
  reduction_ = amounts;
  forget_products();
  if (is_stored()) matrix_.diagonal() = diagonal_ - amounts;
}

const Matrix& Correlation::matrix() {
  if (!is_stored()) store(compute_moments(*source_, Second::full, precision_));
  return matrix_;
}

void Correlation::refine() {
  const bool is_exact = error_ == 0;
  precision_ = Precision::full;
  error_ = 0;
  if (!is_stored() || is_exact) return;
  const Moments& moments = refined_moments_.emplace(compute_moments(*source_, Second::full));
  // The scales came from floats too. The diagonal must agree with the rest to the last digit.
  for (Index i = 0; i < size(); ++i) {
    const Index j = columns_[i];
    const double offset = moments.mean[j] - standardiser_.centre[j];
    const double squares = moments.variance[j] + offset * offset;
    if (squares > 0) standardiser_.scale[j] = std::sqrt(diagonal_[i] / squares);
  }
  store(moments);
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
  const Matrix& stored = matrix();
  for_each_strip(size(), 2.0 * b.size(), [&](Range rows) {
    auto target = result.middleRows(rows.first, rows.size);
    target.setZero();
    // A thin product waits for the matrix, which is quickest to read down its columns.
    if (size() > 600 && b.cols() < 24) {
      return add_inner_products(target, stored.middleCols(rows.first, rows.size), b);
    }
    add_product(target, stored.middleRows(rows.first, rows.size), b);
  });
}

void Correlation::prepare_rough_products() {
  if (!is_stored() || size() < kFewestRoughColumns || has_rough_products()) return;
  const Index p = size(), strips = divide_up(p, kRoughStrip);
  rough_.resize(kRoughStrip, strips * p);
  parallel_for(strips, kReadWork * matrix_.size(), [&](Index strip, int) {
    const auto [first, count] = piece(strip, kRoughStrip, p);
    auto copy = rough_.middleCols(strip * p, p);
    copy.topRows(count) = matrix_.middleRows(first, count).cast<float>();
  });
}

void Correlation::add_rough_product(const ConstMatrixRef& b, MatrixRef result) const {
  const Index p = size();
  const MatrixOf<float> narrow = b.cast<float>();
  parallel_for(divide_up(p, kRoughStrip), 1.0 * p * b.size(), [&](Index strip, int) {
    const auto [first, count] = piece(strip, kRoughStrip, p);
    add_product(result.middleRows(first, count), rough_.block(0, strip * p, count, p), narrow);
  });
}

void Correlation::apply_next(const ConstMatrixRef& b, MatrixRef result) {
  // Below this, the product is a small part of a step.
  if (!is_stored() || 1.0 * size() * b.size() < 5e7) return apply(b, result);
  prepare_rough_products();
  if (last_vectors_.cols() == b.cols() && has_rough_products()) {
    last_vectors_ = b - last_vectors_;
    add_rough_product(last_vectors_, last_images_);
    result = last_images_;
  } else {
    apply(b, result);
    last_images_ = result;
  }
  last_vectors_ = b;
}

bool Correlation::multiplies_floats(Index width) const {
  const Table* table = is_stored() ? nullptr : source_->table();
  return precision_ == Precision::single && table && gains_from_floats(*table, 4.0 * width) &&
         table->fits_floats();
}

void Correlation::round_for_product(MatrixRef b) const {
  if (multiplies_floats(b.cols())) b = MatrixOf<float>(b.cast<float>()).cast<double>();
}

void Correlation::apply_from_rows(const ConstMatrixRef& b, MatrixRef result) {
  const Index p = source_->columns();
  const bool by_floats = multiplies_floats(b.cols());
  if (by_floats) error_ = std::max(error_, kProductError);
  const Precision precision = by_floats ? Precision::single : Precision::full;
  if (size() == p) {
    multiply_by_rows(*source_, standardiser_, b, result, precision);
  } else {
    Matrix padded = Matrix::Zero(p, b.cols()), padded_result(p, b.cols());
    padded(columns_, Eigen::all) = b;
    multiply_by_rows(*source_, standardiser_, padded, padded_result, precision);
    result = padded_result(columns_, Eigen::all);
  }
  result /= weight_;
  if (reduction_.size() > 0) result -= reduction_.asDiagonal() * b;
}

}  // namespace loadstone
