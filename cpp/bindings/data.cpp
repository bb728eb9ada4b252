#include "conversions.hpp"
#include "loadstone/base/progress.hpp"
#include "loadstone/data/extremes.hpp"
#include "loadstone/data/fingerprints.hpp"
#include "loadstone/models/factor/completion.hpp"

namespace loadstone::bindings {
namespace {

void bind_extremes(py::module_& module) {
  py::class_<Isolated>(module, "Isolated", py::module_local())
      .def_readonly("column", &Isolated::column)
      .def_readonly("value", &Isolated::value)
      .def_readonly("count", &Isolated::count)
      .def_readonly("row", &Isolated::row)
      .def_readonly("share", &Isolated::share)
      .def_readonly("rest_low", &Isolated::rest_low)
      .def_readonly("rest_high", &Isolated::rest_high)
      .def_readonly("rest_deviation", &Isolated::rest_deviation)
      .def_readonly("is_far", &Isolated::is_far)
      .def_readonly("is_off_scale", &Isolated::is_off_scale)
      .def_readonly("makes_most_variance", &Isolated::makes_most_variance);
  py::class_<TotalRow>(module, "TotalRow", py::module_local())
      .def_readonly("row", &TotalRow::row)
      .def_readonly("count", &TotalRow::count)
      .def_readonly("first", &TotalRow::first)
      .def_readonly("end", &TotalRow::end)
      .def_readonly("log_odds", &TotalRow::log_odds);
  py::class_<Extremes>(module, "Extremes", py::module_local())
      .def(py::init())
      .def(py::init([](const py::bytes& bytes) {
             Extremes extremes;
             Archive archive{std::string_view(bytes)};
             archive(extremes);
             return extremes;
           }),
           "archive"_a)
      .def("to_bytes",
           [](Extremes& self) {
             Archive archive;
             archive(self);
             return py::bytes(archive.written());
           })
      .def("add", &Extremes::add, "other"_a, "first_row"_a)
      .def("isolated", &find_isolated)
      .def("totals", &find_totals, "rows"_a);
  module.def(
      "find_extremes",
      [](const py::object& cells, const Weights& weights, const Extremes& earlier) {
        const Table table = to_table(cells, weights);
        return released([&] { return find_extremes(table, earlier); });
      },
      "cells"_a, "weights"_a, "earlier"_a);
  module.def(
      "screen_extremes",
      [](const py::object& cells, const Weights& weights, const Vector& variance) {
        const Table table = to_table(cells, weights);
        return released([&] { return screen_extremes(table, variance); });
      },
      "cells"_a, "weights"_a, "variance"_a);
  module.def(
      "sample_extremes",
      [](const py::object& cells, const Weights& weights) {
        const Table table = to_table(cells, weights);
        return released([&] { return sample_extremes(table); });
      },
      "cells"_a, "weights"_a);
}

struct CompletedMoments : Convergence {
  MomentArrays moments;
  double observed_share, independent_log_likelihood;
};

std::optional<MomentArrays> moments_unless_holed(const py::object& cells, const Weights& weights) {
  const Input input(cells, weights);
  auto moments = released([&] {
    const Stage stage = Stage::unless_in_one("computing moments");
    return moments_if_complete(input.source(), Second::full);
  });
  if (!moments) return std::nullopt;
  return from_moments(std::move(*moments));
}

CompletedMoments moments_through_holes(const py::object& cells, const Weights& weights,
                                       Index max_iterations) {
  const Input input(cells, weights);
  Completion found = released([&] {
    const Condensed rows(input.source());
    return complete_moments(rows.rows(), observed_moments({rows.rows()}), {1e-10, max_iterations});
  });
  return {found.summary, from_moments(std::move(found.moments)), found.observed_share,
          found.independent_log_likelihood};
}

void bind_moments(py::module_& module) {
  py::class_<CompletedMoments, Convergence>(module, "CompletedMoments", py::module_local())
      .def_readonly("moments", &CompletedMoments::moments)
      .def_readonly("observed_share", &CompletedMoments::observed_share)
      .def_readonly("independent_log_likelihood", &CompletedMoments::independent_log_likelihood);
  module.def("moments_if_complete", moments_unless_holed, "cells"_a, "weights"_a);
  module.def("complete_moments", moments_through_holes, "cells"_a, "weights"_a, "max_iter"_a);
  module.def(
      "merge_moments",
      [](const MomentArrays& first, const MomentArrays& second) {
        Moments both = to_moments(first);
        both += to_moments(second);
        return from_moments(std::move(both));
      },
      "first"_a, "second"_a);
}

}  // namespace

void bind_data(py::module_& module) {
  // Python knows the column's name, so the exception carries only its number, and whether it is
  // blank.
  static const py::handle not_finite =
      py::exception<NotFinite>(module, "NotFinite", PyExc_ValueError).release();
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const NotFinite& error) {
      py::set_error(not_finite, py::make_tuple(error.column, error.blank));
    }
  });

  bind_extremes(module);
  bind_moments(module);
  module.def("cap_threads", &cap_threads, "count"_a);
  module.def("thread_count", [] { return thread_count(1 << 20, kInfinity); });
  module.def("limit_own_threads", &limit_own_threads, "count"_a);
  module.def(
      "checksum",
      [](const py::object& cells, const Weights& weights) {
        const Table table = to_table(cells, weights);
        return released([&] { return checksum(table); });
      },
      "cells"_a, "weights"_a);
  py::class_<std::any>(module, "Cache", py::module_local())
      .def(py::init())
      .def_property_readonly("is_used", &std::any::has_value);
  py::class_<Reduction>(module, "Reduction", py::module_local())
      .def(py::init(
               [](const py::bytes& request) { return new Reduction(std::string_view(request)); }),
           "request"_a)
      .def(
          "add_part",
          [](Reduction& self, const py::object& cells, const Weights& weights, Index number,
             std::any& cache, const std::optional<Indices>& lengths) {
            Table table = to_table(cells, weights);
            if (lengths) table = with_sequences(table, *lengths);
            released([&] { self.add_part(table, number, cache); });
          },
          "cells"_a, "weights"_a, "number"_a, "cache"_a, "lengths"_a = py::none())
      .def(
          "add_reply",
          [](Reduction& self, const py::bytes& reply) { self.add_reply(std::string_view(reply)); },
          "reply"_a)
      .def_property_readonly("bad_column", &Reduction::bad_column)
      .def("reply", [](Reduction& self) { return py::bytes(self.reply()); });
}

}  // namespace loadstone::bindings
