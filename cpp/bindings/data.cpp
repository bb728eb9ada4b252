#include "conversions.hpp"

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
  module.def("moments", [](const py::array& cells, const Weights& weights) {
    const Table table = to_table(cells, weights);
    return from_moments(released([&] { return compute_moments(table, Second::full); }));
  });
  module.def("merge_moments", [](const py::tuple& a, const py::tuple& b) {
    return from_moments(merge(to_moments(a), to_moments(b)));
  });
}

}  // namespace loadstone::bindings
