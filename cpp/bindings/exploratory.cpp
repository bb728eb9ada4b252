#include "conversions.hpp"
#include "loadstone/base/progress.hpp"
#include "loadstone/models/factor/spectrum.hpp"
#include "loadstone/models/factor/validity.hpp"
#include "loadstone/models/ordinal/polychoric.hpp"
#include "loadstone/models/ordinal/posterior.hpp"
#include "loadstone/models/rotation/rotate.hpp"

namespace loadstone::bindings {
namespace {

rotation::Criterion to_criterion(const std::string& name, const py::object& parameter) {
  if (name == "crawford_ferguson") return rotation::crawford_ferguson(parameter.cast<double>());
  if (name == "oblimin") return rotation::oblimin(parameter.cast<double>());
  if (name == "geomin") return rotation::geomin(parameter.cast<double>());
  if (name == "simplimax") return rotation::simplimax(parameter.cast<Index>());
  if (name == "bifactor") return rotation::bifactor();
  if (name == "target") return rotation::target(parameter.cast<Matrix>());
  throw py::value_error("Unknown criterion.");
}

using Codes = py::array_t<std::uint8_t, py::array::c_style>;

}  // namespace

void bind_exploratory(py::module_& module) {
  module.def(
      "rotation_criterion",
      [](const Matrix& loadings, const std::string& name, const py::object& parameter) {
        Matrix gradient;
        const double value = to_criterion(name, parameter)(loadings, gradient);
        return std::pair(value, gradient);
      },
      "loadings"_a, "name"_a, "parameter"_a);
  module.def(
      "rotate",
      [](const Matrix& loadings, const std::string& name, const py::object& parameter, bool oblique,
         const Matrix& first_axes, Index starts, std::uint64_t seed) {
        const rotation::Criterion criterion = to_criterion(name, parameter);
        const rotation::Rotated rotated = released([&] {
          return rotation::rotate(loadings, criterion, {oblique, first_axes, starts, seed});
        });
        return std::tuple(rotated.axes, rotated.value, rotated.converged);
      },
      "loadings"_a, "name"_a, "parameter"_a, "oblique"_a, "first_axes"_a, "starts"_a, "seed"_a);
  // `codes` has a row for each item, and `continuous` one for each other column.
  module.def(
      "polychoric",
      [](const Codes& codes, const std::vector<Vector>& thresholds, const Doubles& continuous) {
        std::vector<ordinal::Item> items;
        for (Index j = 0; j < length(thresholds); ++j)
          items.push_back({codes.data(j), thresholds[j]});
        const Eigen::Map<const Matrix> columns(continuous.data(), codes.shape(1),
                                               continuous.shape(0));
        return released([&] {
          const Stage stage("computing correlations");
          return std::pair(ordinal::polychoric(items, columns.rows()),
                           ordinal::polyserial(items, columns));
        });
      },
      "codes"_a, "thresholds"_a, "continuous"_a);
  // `lower` and `upper` have a row for each row, and so has each result.
  module.def(
      "ordinal_posteriors",
      [](const Doubles& components, const Doubles& noise, const Doubles& lower,
         const Doubles& upper, bool with_covariances) {
        const factor::Parameters model{Vector::Zero(noise.size()), to_transposed_matrix(components),
                                       to_vector(noise)};
        factor::require_valid(model);
        const Matrix low = to_transposed_matrix(lower), high = to_transposed_matrix(upper);
        for (Index columns : {low.rows(), high.rows()}) require_columns(columns, model.features());
        if (low.cols() != high.cols()) throw py::value_error("The limits differ in their rows.");
        const ordinal::Posteriors found =
            released([&] { return ordinal::infer(model, low, high, with_covariances); });
        return std::tuple(Matrix(found.means.transpose()), Matrix(found.covariances.transpose()),
                          found.log_probabilities);
      },
      "components"_a, "noise_variance"_a, "lower"_a, "upper"_a, "with_covariances"_a);
  module.def(
      "leading_eigenvalues",
      [](const py::object& cells, const Weights& weights, Index count, int steps) {
        const Table table = to_table(cells, weights);
        return released([&] {
          Correlation correlation(compute_moments(table, Second::diagonal), table);
          factor::Spectrum spectrum(correlation, count, Random(0));
          for (int step = 0; step < steps; ++step)
            spectrum.move_to(Vector::Ones(correlation.size()));
          return Vector(spectrum.values());
        });
      },
      "cells"_a, "weights"_a, "count"_a, "steps"_a);
}

}  // namespace loadstone::bindings
