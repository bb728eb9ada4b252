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

using Listener = py::typing::Callable<void(py::str)>;

std::optional<Listener> listen_from_python(std::optional<Listener> listener) {
  PyObject* before = std::exchange(python_listener, listener ? listener->release().ptr() : nullptr);
  listen(python_listener ? tell_python : nullptr);
  if (!before) return std::nullopt;
  return py::reinterpret_steal<Listener>(before);
}

}  // namespace

void bind_progress(py::module_& module) {
  // The base of every iterative solver's result.
  py::class_<Convergence>(module, "Convergence", py::module_local())
      .def_readonly("stop", &Convergence::stop)
      .def_readonly("log_likelihoods", &Convergence::log_likelihoods);
  module.def("listen", listen_from_python, "listener"_a,
             "Calls listener(stage) as this thread computes. Returns the listener before.");
}

}  // namespace loadstone::bindings
