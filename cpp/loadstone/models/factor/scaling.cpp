#include "loadstone/models/factor/scaling.hpp"

namespace loadstone::factor {

Scaling::Scaling(const Moments& moments) : Scaling(standardiser_of(moments)) {
  // This spares the rounding of two reciprocals.
  for (Index j : varying_) deviations_[j] = std::sqrt(moments.variance[j]);
}

Scaling::Scaling(Standardiser standardiser)
    : standardiser_(std::move(standardiser)),
      deviations_(Vector::Zero(standardiser_.scale.size())) {
  for (Index j = 0; j < deviations_.size(); ++j) {
    if (standardiser_.scale[j] == 0) continue;
    deviations_[j] = 1 / standardiser_.scale[j];
    varying_.push_back(j);
  }
}

Matrix Scaling::padded(Matrix values) const {
  if (values.rows() == deviations_.size()) return values;
  Matrix whole = Matrix::Zero(deviations_.size(), values.cols());
  whole(varying_, Eigen::all) = values;
  return whole;
}

Parameters Scaling::standardised(Parameters model) const {
  const auto scale = standardiser_.scale.array();
  model.mean = (model.mean - standardiser_.centre).array() * scale;
  model.loadings.array().colwise() *= scale;
  model.noise_variance.array() *= scale.square();
  return model;
}

Parameters Scaling::on_data_scale(Parameters model) const {
  model.mean = standardiser_.centre + deviations_.cwiseProduct(padded(model.mean));
  model.loadings = padded(std::move(model.loadings));
  model.loadings.array().colwise() *= deviations_.array();
  model.noise_variance = deviations_.cwiseAbs2().cwiseProduct(padded(model.noise_variance));
  return model;
}

Moments Scaling::on_data_scale(double weight, const Vector& mean, const Matrix& covariance) const {
  const Matrix scaled = covariance.cwiseProduct(deviations_ * deviations_.transpose());
  return {weight, standardiser_.centre + deviations_.cwiseProduct(mean), scaled.diagonal(), scaled};
}

double Scaling::log_jacobian(const Vector& shares) const {
  const Vector deviations = deviations_(varying_), counted = shares(varying_);
  return -(counted.array() * deviations.array().log()).sum();
}

}  // namespace loadstone::factor
