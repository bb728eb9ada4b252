// Between NumPy's arrays and the core's views, and between Python's signals and its interrupts.
//
// A model is kept in Python, as arrays, so that no native object is ever pickled. A scorer is only
// a cache of one. Options and results are classes. A result holds NumPy's arrays, which outlive it.
// Every class is local to its module, since several builds of the core can be loaded at once.

#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/typing.h>

#include <optional>
#include <variant>

#include "loadstone/base/parallel.hpp"
#include "loadstone/data/moments.hpp"
#include "loadstone/data/output.hpp"
#include "loadstone/emission/factor/parameters.hpp"
#include "loadstone/solver/convergence.hpp"

namespace loadstone::bindings {

namespace py = pybind11;

using namespace py::literals;

using Doubles = py::array_t<double, py::array::c_style | py::array::forcecast>;
using Array = py::array_t<double>;  // in any order
using Weights = std::optional<Doubles>;
using Into = std::optional<py::array>;  // the caller's array for a result, if it wants that one

using CellsAndWeights = std::tuple<py::object, Weights>;
using MomentArrays = std::tuple<double, Doubles, Doubles>;   // weight, mean, covariance
using FactorArrays = std::tuple<Doubles, Doubles, Doubles>;  // mean, components, noise variance
using MomentsOrRows = std::variant<MomentArrays, CellsAndWeights>;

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

// The same, and it keeps the cells and weights alive.
struct HeldRows {
  explicit HeldRows(CellsAndWeights given)
      : rows(std::move(given)), input(std::get<0>(rows), std::get<1>(rows)) {}

  CellsAndWeights rows;
  Input input;
};

Output to_output(const Into& array, Index rows, Index width);
Vector to_vector(const Doubles& array);
// A C-order (q, p) array is a column-major p x q matrix.
Matrix to_transposed_matrix(const Doubles& array);

// From a Vector or a Matrix, whose memory it takes over.
template <class Plain>
Array to_array(Plain values) {
  return py::cast(std::move(values));
}

Moments to_moments(const MomentArrays& moments);
MomentArrays from_moments(Moments moments);
FactorArrays from_factor_parameters(factor::Parameters parameters);

void raise_on_signal();

// Runs the core without the GIL, and lets Ctrl-C stop it.
template <class Body>
auto released(Body&& body) {
  const py::gil_scoped_release release;
  const InterruptScope interrupts(raise_on_signal);
  return body();
}

// It is called with a function that gives the fit so far, and returns whether to stop.
template <class Shown>
using Callback = std::optional<py::typing::Callable<bool(py::typing::Callable<Shown()>)>>;

template <class Parameters, class Function, class Convert>
Monitor<Parameters> to_monitor(const std::optional<Function>& callback, Convert convert) {
  if (!callback) return {};
  return [&callback, convert](const std::function<Parameters()>& current) {
    const py::gil_scoped_acquire acquire;
    return (*callback)(py::cpp_function([&] { return convert(current()); })).template cast<bool>();
  };
}

// Runs solve(monitor) without the GIL. `convert` serves its result, and the callback's too.
template <class Result, class Function, class Solve, class Convert>
auto monitored(const std::optional<Function>& callback, Solve&& solve, Convert convert) {
  const Monitor<Result> monitor = to_monitor<Result>(callback, convert);
  return convert(released([&] { return solve(monitor); }));
}

}  // namespace loadstone::bindings

namespace pybind11::detail {

// An enum is a string in Python. Its caster derives from this, and lists the strings in `kNames`.
template <class Enum>
struct named_enum {
  using Name = std::pair<std::string_view, Enum>;
  PYBIND11_TYPE_CASTER(Enum, const_name("str"));

  bool load(handle given, bool) {
    for (const auto& [text, meaning] : type_caster<Enum>::kNames) {
      value = meaning;
      if (str(text).equal(given)) return true;
    }
    return false;
  }
  static handle cast(Enum given, return_value_policy, handle) {
    for (const auto& [text, meaning] : type_caster<Enum>::kNames) {
      if (meaning == given) return str(text).release();
    }
    throw value_error("This choice has no name in Python.");
  }
};

template <>
struct type_caster<loadstone::Stop> : named_enum<loadstone::Stop> {
  using Stop = loadstone::Stop;
  static constexpr auto name =
      const_name("typing.Literal['converged', 'iteration_limit', 'stalled', 'requested']");
  static constexpr Name kNames[] = {{"converged", Stop::converged},
                                    {"iteration_limit", Stop::iteration_limit},
                                    {"stalled", Stop::stalled},
                                    {"requested", Stop::requested}};
};

}  // namespace pybind11::detail
