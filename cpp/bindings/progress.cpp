#include "loadstone/base/progress.hpp"

#include "conversions.hpp"

namespace loadstone::bindings {
namespace {

// An owned reference. It is no py::object, whose destructor would run without the GIL when the
// thread ends.
thread_local PyObject* python_listener = nullptr;

void tell_python(const char* stage) {
  const py::gil_scoped_acquire acquire;
  py::reinterpret_borrow<py::object>(python_listener)(stage);
}

using Callable = std::optional<py::function>;

Callable listen_from_python(Callable listener) {
  PyObject* before = std::exchange(python_listener, listener ? listener->release().ptr() : nullptr);
  listen(python_listener ? tell_python : nullptr);
  if (!before) return std::nullopt;
  return py::reinterpret_steal<py::function>(before);
}

}  // namespace

void bind_progress(py::module_& module) {
  module.def("listen", listen_from_python, py::arg("listener"),
             "Calls listener(stage) as this thread computes. Returns the listener before.");
}

}  // namespace loadstone::bindings
