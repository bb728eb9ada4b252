#include "loadstone/models/projection/scaled_data.hpp"

#include "loadstone/base/progress.hpp"
#include "loadstone/kernels/tall.hpp"
#include "loadstone/models/factor/em.hpp"
#include "loadstone/models/factor/fit.hpp"
#include "loadstone/models/factor/row_em.hpp"

namespace loadstone::projection {

Vector Sums::residuals(const Matrix& loadings) const {
  return squares - 2 * loadings.cwiseProduct(cross).rowwise().sum() +
         diagonal_of_product(loadings, second, loadings);
}

ScaledData::ScaledData(std::optional<Source> source, std::optional<Moments> moments, ScaleBy rule,
                       Index width, const Vector& emphasis, Precision precision)
    : source_(source) {
  const Stage stage = Stage::unless_in_one("computing moments");
  const auto second = [&] {
    return worth_storing(*source, width) ? Second::full : Second::diagonal;
  };
  if (!source || !source->table()) precision = Precision::full;
  if (!moments) moments = moments_if_complete(*source, second(), precision);
  if (moments) {
    moments_ = std::move(*moments);
    shares_.setOnes(moments_.mean.size());
  } else {
    rows_ = Condensed(*source).rows();
    const ObservedMoments observed = observed_moments({*rows_});
    moments_ = observed;
    shares_ = observed.shares;
    source = rows_->filled(moments_.mean);
  }
  Standardiser chosen = standardiser_of(moments_);
  if (rule == ScaleBy::uncentred) chosen.centre.setZero();
  const double variance = (moments_.variance + (moments_.mean - chosen.centre).cwiseAbs2()).mean();
  if (rule == ScaleBy::uncentred ? variance == 0 : chosen.scale.isZero(0)) {
    throw std::invalid_argument("Every column of X is constant.");
  }
  if (rule != ScaleBy::each) chosen.scale.setConstant(1 / std::sqrt(variance));
  if (emphasis.size() > 0) chosen.scale.array() *= emphasis.array();
  scaling_ = factor::Scaling(chosen);
  correlation_.emplace(rows_ ? compute_moments(*source, second()) : moments_, source, chosen);
  if (precision == Precision::single && !rows_) correlation_->allow_floats();
}

Sums ScaledData::expect(const Parameters& model) {
  if (rows_) return expect_through_holes(model);
  factor::CorrelationEm::Statistics found =
      factor::CorrelationEm{*correlation_, 0, true}.accumulate(
          {model.loadings, model.noise_variance});
  return {found.evaluation, model.mean, std::move(found.cross), std::move(found.second),
          correlation_->diagonal()};
}

Sums ScaledData::expect_through_holes(const Parameters& model) const {
  const Index q = model.factors();
  const Parameters whole{scaling_.padded(model.mean), scaling_.padded(model.loadings),
                         scaling_.padded(model.noise_variance)};
  const auto [evaluation, sums] = factor::RowEm{*rows_, standardiser(), 0, {}}.accumulate(whole);
  const Parameters slopes = gradient(whole, sums);
  const Indices& columns = correlation_->columns();
  const Matrix whitener = factor::Posterior(whole, whole.mean).whitener();
  const double n = sums.weight;
  const Vector factor_mean = whitener * sums.second.col(0).tail(q) / n;
  const Matrix second =
      product(whitener, product(sums.second.bottomRightCorner(q, q), whitener.transpose())) / n;

  // The noise e, completed, has E[e] = psi g, E[e f'] = psi G and E[e^2] = psi + 2 psi^2 h.
  const auto psi = model.noise_variance.array();
  const Vector shift =
      model.loadings * factor_mean + (psi * slopes.mean(columns).array() / n).matrix();
  const Matrix noise_cross =
      model.noise_variance.asDiagonal() * slopes.loadings(columns, Eigen::all) / n;
  const Matrix cross = product(model.loadings, second) + noise_cross;
  const Vector squares = model.loadings.cwiseProduct(cross + noise_cross).rowwise().sum().array() +
                         psi + 2 * psi.square() * slopes.noise_variance(columns).array() / n;
  return {evaluation, model.mean + shift, cross - shift * factor_mean.transpose(),
          second - factor_mean * factor_mean.transpose(), squares - shift.cwiseAbs2()};
}

Index ScaledData::count_factors(Random random) const {
  return factor::count_factors(moments_, source_, random.below(1 << 30));
}

Vector pooled_noise(const Vector& residuals, const Vector& squares, const Indices& groups,
                    double least) {
  if (groups.empty()) return residuals.cwiseMax(least * squares);
  Matrix sums = Matrix::Zero(3, *std::max_element(groups.begin(), groups.end()) + 1);
  for (Index j = 0; j < length(groups); ++j) {
    sums(0, groups[j]) += residuals[j];
    sums(1, groups[j]) += least * squares[j];
    sums(2, groups[j]) += 1;
  }
  const Vector each = sums.row(0).cwiseMax(sums.row(1)).cwiseQuotient(sums.row(2));
  return each(groups);
}

}  // namespace loadstone::projection
