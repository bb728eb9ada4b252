// What the factor emission and the full-Gaussian emission share: the density, and its sums.
//
// Both keep each covariance as L L' + Psi, the form for which factor/posterior.hpp takes holes and
// sparse rows. With finite degrees of freedom nu, a row's deviation from the mean is divided by the
// root of a Gamma(nu / 2, nu / 2) number (student.hpp). Tied cells are blurred (blur.hpp), and the
// noise has a prior (prior.hpp).

#pragma once

#include "loadstone/emission/emission.hpp"
#include "loadstone/emission/factor/shrinkage.hpp"
#include "loadstone/emission/gaussian/prior.hpp"
#include "loadstone/emission/gaussian/ties.hpp"

namespace loadstone::emission {

// What has a noise variance of its own. Full covariances are pooled in the same ways.
enum class Noise {
  diagonal,   // for each component and feature
  shared,     // for each feature
  isotropic,  // for each component
  held,       // not fitted
};

struct GaussianSettings {
  Standardiser centring;  // its scale is 1, or 0 for a constant column
  Vector variance;        // of each column, over all the rows
  double row_weight = 1;  // what one row counts for, if weights are not counts
  Noise noise = Noise::diagonal;
  double ridge = 0;  // added to every variance after each step
  bool fits_degrees = false;
  Prior prior;
  Ties ties;
  // For the columns of which a factor component sees few cells, in units of `prior.within`.
  factor::Shrinkage shrinkage{{}, 0, 1};
};

struct GaussianStatistics final : Statistics {
  void operator+=(const Statistics& more) override;
  void fields(Archive& archive) override { archive(components, log_scales, blurs); }

  std::vector<factor::Statistics> components;
  Vector log_scales;          // sum(r E[log u])
  std::vector<Vector> blurs;  // the blur's part in each component's squares; empty if it has none
};

class GaussianEmission : public Emission {
 public:
  void fields(Archive& archive) override;
  double log_prior(const Indices& active) const override;
  // A ridge is no step towards the maximum, and nor is rescaling shrunk loadings.
  bool is_monotone() const override {
    return settings->ridge == 0 && !settings->shrinkage.outweighs_rows();
  }
  double work_per_cell() const override { return factors() + 2; }
  void replace(Index k, const Emission& other, Index other_k) override;
  factor::Parameters normal_approximation(Index k) const override { return components[k]; }
  bool is_normal(Index k) const override { return std::isinf(degrees_of_freedom[k]); }
  double optimism(Index k, double weight, bool on_sample) const override;

  // Gives the components, which keep their means, covariances for EM to start from.
  virtual void start(Index factors, Random& random) = 0;
  // Brings components that come from elsewhere into the form that `update` needs.
  virtual void conform(Random& random) = 0;
  // Picks one among the forms that have the same density.
  virtual void orient() {}
  // What the statistics say of the noise's scale. The strength stays that of the settings.
  Prior estimate_prior(const GaussianStatistics& statistics, bool spares_tight) const;

  Index features() const { return components[0].features(); }
  Index factors() const { return components[0].factors(); }

  // Copies of an emission share these, so that a fit can renew the prior for all of them.
  std::shared_ptr<GaussianSettings> settings;
  std::vector<factor::Parameters> components;
  Vector degrees_of_freedom;  // infinite for a Gaussian

 protected:
  // The parameters that one component has for each feature, about.
  virtual double parameters_per_feature() const = 0;
  // Each feature's variance that the rest of component k does not explain. The prior is on this.
  virtual Vector noise_of(Index k) const = 0;
  // How one component fits its rows, for `estimate_prior`.
  virtual ComponentFit fit_of(Index k, const factor::Statistics& statistics) const = 0;

  // For `copies_of`: makes this emission `count` copies of the original's component k.
  void copy_component(const GaussianEmission& original, Index k, Index count);
};

}  // namespace loadstone::emission
