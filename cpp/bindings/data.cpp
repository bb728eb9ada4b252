#include "conversions.hpp"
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
      .def(py::init([](std::string_view bytes) {
        Extremes extremes;
        Archive archive(bytes);
        archive(extremes);
        return extremes;
      }))
      .def("to_bytes",
           [](Extremes& self) {
             Archive archive;
             archive(self);
             return py::bytes(archive.written());
           })
      .def("add", &Extremes::add)
      .def("isolated", &find_isolated)
      .def("totals", &find_totals);
  module.def("find_extremes",
             [](const py::object& cells, const Weights& weights, const Extremes& earlier) {
               const Table table = to_table(cells, weights);
               return released([&] { return find_extremes(table, earlier); });
             });
  module.def("screen_extremes",
             [](const py::object& cells, const Weights& weights, const Vector& variance) {
               const Table table = to_table(cells, weights);
               return released([&] { return screen_extremes(table, variance); });
             });
  module.def("sample_extremes", [](const py::object& cells, const Weights& weights) {
    const Table table = to_table(cells, weights);
    return released([&] { return sample_extremes(table); });
  });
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
  module.def("cap_threads", &cap_threads);
  module.def("thread_count", [] { return thread_count(1 << 20, kInfinity); });
  module.def("moments_if_complete",
             [](const py::object& cells, const Weights& weights) -> py::object {
               const Input input(cells, weights);
               const Source& source = input.source();
               auto moments = released([&] { return moments_if_complete(source, Second::full); });
               return moments ? py::object(from_moments(std::move(*moments))) : py::none();
             });
  module.def("complete_moments",
             [](const py::object& cells, const Weights& weights, Index max_iterations) {
               const Input input(cells, weights);
               const Source& source = input.source();
               Completion completion = released([&] {
                 const Condensed rows(source);
                 return complete_moments(rows.rows(), observed_moments({rows.rows()}),
                                         {1e-10, max_iterations});
               });
               py::dict result = from_convergence(completion.convergence);
               result["observed_share"] = completion.observed_share;
               result["independent"] = completion.independent_log_likelihood;
               result["moments"] = from_moments(std::move(completion.moments));
               return result;
             });
  module.def("merge_moments", [](const py::tuple& a, const py::tuple& b) {
    Moments both = to_moments(a);
    both += to_moments(b);
    return from_moments(std::move(both));
  });

  module.def("limit_own_threads", &limit_own_threads);
  module.def("checksum", [](const py::object& cells, const Weights& weights) {
    const Table table = to_table(cells, weights);
    return released([&] { return checksum(table); });
  });
  py::class_<std::any>(module, "Cache", py::module_local())
      .def(py::init())
      .def_property_readonly("is_used", &std::any::has_value);
  py::class_<Reduction>(module, "Reduction", py::module_local())
      .def(py::init<std::string_view>())
      .def(
          "add_part",
          [](Reduction& self, const py::object& cells, const Weights& weights, Index number,
             std::any& cache, const std::optional<Indices>& lengths) {
            Table table = to_table(cells, weights);
            if (lengths) table = with_sequences(table, *lengths);
            released([&] { self.add_part(table, number, cache); });
          },
          py::arg("cells"), py::arg("weights"), py::arg("number"), py::arg("cache"),
          py::arg("lengths") = py::none())
      .def("add_reply", &Reduction::add_reply)
      .def_property_readonly("bad_column", &Reduction::bad_column)
      .def("reply", [](Reduction& self) { return py::bytes(self.reply()); });
}

}  // namespace loadstone::bindings
