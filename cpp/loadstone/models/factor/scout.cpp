#include "loadstone/models/factor/scout.hpp"

#include "loadstone/base/parallel.hpp"
#include "loadstone/kernels/products.hpp"

namespace loadstone::factor {
namespace {

// The least uniqueness for which floats are good enough.
constexpr double kLeastForFloats = 3e-4;
// A step leaves at least this share of a uniqueness.
constexpr double kLeastShare = 0.1;
constexpr double kMostMomentum = 0.97;
constexpr double kMostCaution = 1e3;

// target = a @ b, for a square b.
void set_product(Matrix& target, const Matrix& a, Strided b) {
  target.setZero(a.rows(), a.cols());
  add_product(target, a, b);
}

}  // namespace

Scout::Scout(Correlation& correlation, Standardised start, Index factors, double min_uniqueness,
             Random& random)
    : correlation_(&correlation),
      min_uniqueness_(min_uniqueness),
      trial_uniquenesses_(start.uniquenesses.cwiseMax(min_uniqueness).cwiseMin(1.0)),
      trial_span_(std::move(start.loadings)) {
  if (trial_span_.size() > 0) return;
  holding_steps_ = 2;
  scaled_ =
      Matrix::NullaryExpr(correlation.size(), factors, [&] { return random.uniform() - 0.5; });
  scaled_.array().colwise() *= Eigen::ArrayXd(trial_uniquenesses_.array().rsqrt());
  trial_span_.setZero(correlation.size(), factors);
  correlation.has_rough_products() ? correlation.add_rough_product(scaled_, trial_span_)
                                   : correlation.apply(scaled_, trial_span_);
}

void Scout::climb(Index most_steps, const std::function<bool()>& is_enough) {
  while (steps_ < most_steps && step()) {
    check_interrupt();
    if (steps_ > holding_steps_ + Index(recent_.size()) && is_enough()) return;
  }
}

// The longer a climb has taken, the more slowly it is converging.
double Scout::promise() const {
  return (1 + 0.5 * steps_) * (log_likelihood_ - recent_[steps_ % recent_.size()]);
}

bool Scout::step() {
  recent_[steps_++ % recent_.size()] = log_likelihood_;
  const std::optional<double> reached = evaluate();
  if (reached && *reached >= log_likelihood_) {
    log_likelihood_ = *reached;
    uniquenesses_ = trial_uniquenesses_;
    const double k = steps_with_momentum_++, momentum = std::min(kMostMomentum, k / (k + 3));
    step_span(momentum);
    steps_ > holding_steps_ ? step_uniquenesses(momentum)
                            : void(stepped_uniquenesses_ = uniquenesses_);
    return true;
  }
  if (!has_started()) return false;
  if (steps_with_momentum_ <= 1) {  // so the step itself was too long
    stepped_uniquenesses_ = 0.5 * (stepped_uniquenesses_ + uniquenesses_);
    stepped_span_ = plain_span_;
    caution_ *= 1.5;
    most_boost_ *= 0.5;
  }
  steps_with_momentum_ = 0;
  trial_span_ = stepped_span_;
  trial_uniquenesses_ = stepped_uniquenesses_;
  return caution_ < kMostCaution;
}

// The trial's log-likelihood, or nothing if its span has lost a dimension.
std::optional<double> Scout::evaluate() {
  const Index p = trial_span_.rows(), q = trial_span_.cols();
  const Vector precisions = trial_uniquenesses_.cwiseInverse();
  scaled_ = precisions.asDiagonal() * trial_span_;
  if (!whiten_small(inner_products(trial_span_, scaled_), whitener_)) return std::nullopt;
  if (correlation_->has_rough_products() && precisions.maxCoeff() * kLeastForFloats < 1) {
    if (basis_.size() == 0) basis_ = images_ = Matrix::Zero(p, q);
    set_product(earlier_, images_, whitener_);
    images_.swap(earlier_);
    set_product(earlier_, basis_, whitener_);
    set_product(basis_, scaled_, whitener_);
    earlier_ = basis_ - earlier_;
    correlation_->add_rough_product(earlier_, images_);
  } else {
    set_product(basis_, scaled_, whitener_);
    images_.resize(p, q);
    correlation_->apply(basis_, images_);
  }
  const Matrix projected = inner_products(basis_, images_);
  Matrix root;
  const std::optional<double> log_determinant = whiten_small(projected, root);
  if (!log_determinant) return std::nullopt;
  set_product(inverse_, root, root.transpose());
  const double noise = trial_uniquenesses_.array().log().sum() + precisions.sum();
  return -0.5 * (p * kLogTwoPi + noise - projected.trace() + *log_determinant + q);
}

void Scout::step_span(double momentum) {
  if (momentum > 0) set_product(earlier_, stepped_span_, whitener_);
  set_product(plain_span_, images_, inverse_);
  stepped_span_ = plain_span_;
  // A weak factor's eigenvalue is close to all the spare ones, so its step can be longer.
  const double boost = std::min(most_boost_, 2 * inverse_.diagonal().maxCoeff() - 0.6);
  if (boost > 0) {
    scaled_ = boost * (plain_span_ - uniquenesses_.asDiagonal() * basis_);
    add_product(stepped_span_, scaled_, inverse_);
  }
  trial_span_ = stepped_span_;
  if (momentum > 0) trial_span_ += momentum * (stepped_span_ - earlier_);
}

// Newton's step for one uniqueness divides psi g by (1 - h)^2. Dividing by 1 - h alone is short
// enough for all to move at once.
void Scout::step_uniquenesses(double momentum) {
  using Array = Eigen::ArrayXd;
  const auto psi = uniquenesses_.array();
  Array excess = psi - 1, squares = Array::Zero(psi.size());
  for (Index k = 0; k < basis_.cols(); ++k) {
    const auto w = plain_span_.col(k).array();
    excess += w * (images_.col(k).array() - w);
    squares += basis_.col(k).array().square();
  }
  const Array slack = (1 - psi * squares).max(psi);
  const auto within_bounds = [&](const auto& moved) {
    return moved.max(kLeastShare * psi).max(min_uniqueness_).min(1.0);
  };
  const Array stepped =
      within_bounds(psi + (-excess / (caution_ * slack).min(1.0)).min(psi) / slack);
  trial_uniquenesses_ = stepped;
  if (momentum > 0) {
    trial_uniquenesses_ =
        within_bounds(stepped + momentum * (stepped - stepped_uniquenesses_.array()));
  }
  stepped_uniquenesses_ = stepped;
}

}  // namespace loadstone::factor
