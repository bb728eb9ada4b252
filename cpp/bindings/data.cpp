#include "conversions.hpp"
#include "loadstone/data/completion.hpp"

namespace loadstone::bindings {

void bind_data(py::module_& module) {
  // Python knows the column's name, so the exception carries only its number.
  static const py::handle not_finite =
      py::exception<NotFinite>(module, "NotFinite", PyExc_ValueError).release();
  py::register_local_exception_translator([](std::exception_ptr failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const NotFinite& error) {
      py::set_error(not_finite, py::int_(error.column));
    }
  });

  module.def("cap_threads", &cap_threads);
  module.def("thread_count", [] { return thread_count(1 << 20, kInfinity); });
  module.def("moments_if_complete",
             [](const py::array& cells, const Weights& weights) -> py::object {
               const Table table = to_table(cells, weights);
               auto moments = released([&] { return moments_if_complete(table, Second::full); });
               return moments ? py::object(from_moments(std::move(*moments))) : py::none();
             });
  module.def("complete_moments",
             [](const py::array& cells, const Weights& weights, Index max_iterations) {
               const Table table = to_table(cells, weights);
               Completion completion = released([&] {
                 const Condensed rows(table);
                 return complete_moments(rows.parts(), observed_moments(rows.parts()),
                                         {1e-10, max_iterations});
               });
               py::dict result = from_summary(completion.summary);
               result["observed_share"] = completion.observed_share;
               result["independent"] = completion.independent_log_likelihood;
               result["moments"] = from_moments(std::move(completion.moments));
               return result;
             });
  module.def("merge_moments", [](const py::tuple& a, const py::tuple& b) {
    return from_moments(merge(to_moments(a), to_moments(b)));
  });
}

}  // namespace loadstone::bindings
