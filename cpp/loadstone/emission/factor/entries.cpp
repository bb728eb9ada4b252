// The parts of the posterior and of the statistics that deal with sparse rows.

#include "loadstone/emission/factor/statistics.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::factor {
namespace {

// A hole, and the background of a listed column, add nothing.
double or_zero(double deviation) { return std::isnan(deviation) ? 0 : deviation; }

}  // namespace

void spare_zeros(Reading& reading, const Vector& centre, const Parameters* models, Index count) {
  if (!reading.table.is_sparse()) return;
  const Vector zero = centre - reading.standardiser.centre.cwiseProduct(reading.standardiser.scale);
  Indices listed;
  for (Index j = 0; j < zero.size(); ++j) {
    const auto is_far = [&](const Parameters& model) {
      const double gap = model.mean[j] - zero[j], noise = model.noise_variance[j];
      return noise > 0 && gap * gap > 1e4 * noise;
    };
    if (std::any_of(models, models + count, is_far)) listed.push_back(j);
  }
  reading.spare_zeros(std::move(listed));
}

void Posterior::sweep_entries(const RowLanes& rows, Inference& inference) const {
  const Index q = whitener_.rows();
  const Vector& background = *rows.background;
  std::call_once(prepared_for_entries_, [&] {
    const Vector usual = (background + coefficients_.row(1).transpose()).unaryExpr(&or_zero);
    regression_.setZero(padded_height(q), usual.size());
    regression_.topRows(q) = coefficients_.bottomRows(q);
    background_whitened_ = product(regression_, usual);
    background_distance_ = usual.cwiseProduct(coefficients_.row(0).transpose()).squaredNorm();
  });
  Vector whitened;
  std::vector<double> changes;
  for (Index i = 0; i < rows.size; ++i) {
    const SparseRow& row = rows.entries[i];
    changes.resize(row.size);
    double distance = background_distance_;
    for (Index e = 0; e < row.size; ++e) {
      const double* feature = coefficients_.col(row.columns[e]).data();
      const double deviation = or_zero(row.values[e] + feature[1]);
      const double usual = or_zero(background[row.columns[e]] + feature[1]);
      changes[e] = deviation - usual;
      distance += (changes[e] * feature[0]) * ((deviation + usual) * feature[0]);
    }
    whitened = background_whitened_;
    add_gathered(whitened.data(), regression_, row.columns.data(), changes.data(), row.size);
    inference.whitened.row(i) = whitened.head(q);
    inference.distance[i] = distance;
  }
}

void Statistics::add_entries(const RowLanes& rows, const Vector& offset, const Inference& inference,
                             const Lane& w) {
  const Index q = inference.whitened.cols();
  Vector factors = Vector::Ones(q + 1), weighted = Vector::Zero(cross.rows());
  std::vector<double> changes;
  for (Index i = 0; i < rows.size; ++i) {
    if (!(w[i] > 0)) continue;
    const SparseRow& row = rows.entries[i];
    changes.resize(row.size);
    for (Index e = 0; e < row.size; ++e) {
      const Index j = row.columns[e];
      const double deviation = or_zero(row.values[e] - offset[j]);
      const double usual = or_zero((*rows.background)[j] - offset[j]);
      changes[e] = deviation - usual;
      squares[j] += w[i] * changes[e] * (deviation + usual);
    }
    factors.tail(q) = inference.whitened.row(i);
    weighted.head(q + 1) = w[i] * factors;
    add_scattered(cross, weighted.data(), row.columns.data(), changes.data(), row.size);
    add_product(second, factors, weighted.transpose());
  }
}

void Statistics::finish(const Reading& reading, const Vector& offset) {
  if (!reading.sparse || weight == 0) return;
  const Vector usual = (reading.background - offset).unaryExpr(&or_zero);
  cross = Matrix(cross.topRows(second.rows()).transpose());
  add_product(cross, usual, second.col(0).transpose());
  for (Index j = 0; j < usual.size(); ++j) {
    const double added = second(0, 0) * usual[j] * usual[j];
    squares[j] += added;
    if (squares[j] > 1e-12 * added) continue;
    // That is the rounding of a column which is constant in these rows.
    squares[j] = 0;
    cross.row(j).setZero();
  }
}

}  // namespace loadstone::factor
