#include "conversions.hpp"
#include "loadstone/models/kmeans/fit.hpp"
#include "loadstone/models/kmeans/scores.hpp"

namespace pybind11::detail {

template <>
struct type_caster<loadstone::kmeans::Seeding> : named_enum<loadstone::kmeans::Seeding> {
  using Seeding = loadstone::kmeans::Seeding;
  static constexpr auto name = const_name("typing.Literal['k-means++', 'random']");
  static constexpr Name kNames[] = {{"k-means++", Seeding::kmeans_plus_plus},
                                    {"random", Seeding::random}};
};

}  // namespace pybind11::detail

namespace loadstone::bindings {
namespace {

using ClusterLabels = py::array_t<kmeans::Label, py::array::c_style>;

struct ClusteringArrays {
  Doubles centres;  // (K, p)
  Array origin, weights, variance;
  double inertia;
};

struct KMeansFit {
  ClusteringArrays clustering;
  ClusterLabels labels;
  Index iterations;
  Stop stop;
};

ClusteringArrays from_clustering(const kmeans::Clustering& found) {
  const Matrix& points = found.centres.points;
  return {Doubles({points.cols(), points.rows()}, points.data()), to_array(found.centres.origin),
          to_array(found.weights), to_array(found.variance), found.inertia};
}

kmeans::Options to_kmeans_options(Index clusters, kmeans::Seeding seeding,
                                  const std::optional<Doubles>& initial, Index starts,
                                  Index max_iterations, double tolerance, std::uint64_t seed) {
  kmeans::Options options{clusters, seeding, {}, starts, max_iterations, tolerance, seed};
  if (initial) options.initial = to_transposed_matrix(*initial);
  return options;
}

KMeansFit fit_kmeans(const py::object& cells, const Weights& weights,
                     const kmeans::Options& options, const Callback<ClusteringArrays>& callback) {
  const Input input(cells, weights);
  const auto monitor = to_monitor<kmeans::Clustering>(callback, from_clustering);
  const kmeans::Fit fit = released([&] { return kmeans::fit(input.source(), options, monitor); });
  return {from_clustering(fit.clustering), ClusterLabels(length(fit.labels), fit.labels.data()),
          fit.iterations, fit.summary.stop};
}

double score_kmeans(const py::object& cells, const Weights& weights, const Doubles& points,
                    const Doubles& origin, std::optional<ClusterLabels> labels,
                    const Into& distances) {
  const Table table = to_table(cells, weights);
  const kmeans::Centres centres{to_transposed_matrix(points), to_vector(origin)};
  if (centres.count() == 0 || (labels && labels->size() != table.rows)) {
    throw py::value_error("The core needs a center, and room for each row's label.");
  }
  const kmeans::Outputs outputs{labels ? labels->mutable_data() : nullptr,
                                to_output(distances, table.rows, centres.count())};
  return released([&] { return kmeans::score_rows(table, centres, outputs); });
}

}  // namespace

void bind_kmeans(py::module_& module) {
  py::class_<kmeans::Options>(module, "KMeansOptions", py::module_local())
      .def(py::init(&to_kmeans_options), py::kw_only(), "clusters"_a, "seeding"_a, "initial"_a,
           "starts"_a, "max_iterations"_a, "tolerance"_a, "seed"_a);
  py::class_<ClusteringArrays>(module, "Clustering", py::module_local())
      .def_readonly("centres", &ClusteringArrays::centres)
      .def_readonly("origin", &ClusteringArrays::origin)
      .def_readonly("weights", &ClusteringArrays::weights)
      .def_readonly("variance", &ClusteringArrays::variance)
      .def_readonly("inertia", &ClusteringArrays::inertia);
  py::class_<KMeansFit>(module, "KMeansFit", py::module_local())
      .def_readonly("clustering", &KMeansFit::clustering)
      .def_readonly("labels", &KMeansFit::labels)
      .def_readonly("iterations", &KMeansFit::iterations)
      .def_readonly("stop", &KMeansFit::stop);
  module.def("fit_kmeans", &fit_kmeans, "cells"_a, "weights"_a, "options"_a, "callback"_a);
  module.def("score_kmeans", &score_kmeans, "cells"_a, "weights"_a, "centres"_a, "origin"_a,
             "labels"_a.noconvert(), "distances"_a);
}

}  // namespace loadstone::bindings
