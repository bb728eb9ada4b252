// Between NumPy's arrays and the core's views, and between Python's signals and its interrupts.

#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "loadstone/base/parallel.hpp"
#include "loadstone/data/moments.hpp"
#include "loadstone/data/output.hpp"
#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::bindings {

namespace py = pybind11;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Weights = std::optional<Doubles>;

// From an array or a CSR matrix.
Table to_table(const py::object& cells, const Weights& weights = std::nullopt);

// From those, or from a stream: an object with `n_features`, `can_repeat` and `reduce`.
class Input {
 public:
  Input(const py::object& rows, const Weights& weights);
  const Source& source() const { return source_; }

 private:
  std::unique_ptr<Stream> stream_;
  Source source_;
};

// Rows travel as (cells, weights).
struct HeldRows {
  explicit HeldRows(const py::tuple& rows)
      : weights(rows[1].cast<Weights>()), input(rows[0], weights) {}

  Weights weights;
  Input input;
};

// The array of that name, if there is one.
Output to_output(const py::dict& arrays, const char* name, Index rows, Index width);
Vector to_vector(const Doubles& array);
// A C-order (q, p) array is a column-major p x q matrix.
Matrix to_transposed_matrix(const Doubles& array);

// Moments travel as (weight, mean, covariance), so that no native object is ever pickled.
Moments to_moments(const py::tuple& moments);
py::tuple from_moments(Moments moments);

py::tuple from_factor_parameters(factor::Parameters parameters);
py::dict from_convergence(const Convergence& convergence);

void raise_on_signal();

// Runs the core without the GIL, and lets Ctrl-C stop it.
template <class Body>
auto released(Body&& body) {
  const py::gil_scoped_release release;
  const InterruptScope interrupts(raise_on_signal);
  return body();
}

// Calls `callback(parameters)`, where `parameters()` gives the present ones, converted.
template <class Parameters, class Convert>
Monitor<Parameters> to_monitor(const py::object& callback, Convert convert) {
  if (callback.is_none()) return {};
  return [&callback, convert](const std::function<Parameters()>& current) {
    const py::gil_scoped_acquire acquire;
    return callback(py::cpp_function([&] { return convert(current()); })).template cast<bool>();
  };
}

// Runs solve(monitor) without the GIL. `convert` serves its result, and the callback's too.
template <class Result, class Solve, class Convert>
auto monitored(const py::object& callback, Solve&& solve, Convert convert) {
  const Monitor<Result> monitor = to_monitor<Result>(callback, convert);
  return convert(released([&] { return solve(monitor); }));
}

void bind_progress(py::module_& module);
void bind_data(py::module_& module);
void bind_factor(py::module_& module);
void bind_mixture(py::module_& module);
void bind_projection(py::module_& module);
void bind_sem(py::module_& module);
void bind_exploratory(py::module_& module);

}  // namespace loadstone::bindings
