#include "conversions.hpp"

namespace loadstone::bindings {
namespace {

Element to_element(const py::dtype& dtype) {
  const auto size = dtype.itemsize();
  const auto by_size = [size](Element one, Element two, Element four, Element eight) {
    return size == 1 ? one : size == 2 ? two : size == 4 ? four : eight;
  };
  switch (dtype.kind()) {
    case 'f':
      if (size == 4 || size == 8) return size == 4 ? Element::f32 : Element::f64;
      break;
    case 'i':
      return by_size(Element::i8, Element::i16, Element::i32, Element::i64);
    case 'u':
    case 'b':
      return by_size(Element::u8, Element::u16, Element::u32, Element::u64);
  }
  throw py::type_error("The core cannot read this dtype.");
}

}  // namespace

Table to_table(const py::array& cells, const Weights& weights) {
  if (cells.ndim() != 2 || (weights && weights->size() != cells.shape(0))) {
    throw py::value_error("The core needs a two-dimensional array and a weight for each row.");
  }
  Table table;
  table.cells = cells.data();
  table.element = to_element(cells.dtype());
  table.rows = cells.shape(0);
  table.columns = cells.shape(1);
  table.row_stride = cells.strides(0) / cells.itemsize();
  table.column_stride = cells.strides(1) / cells.itemsize();
  if (weights) table.weights = weights->data();
  return table;
}

void require_features(const Table& table, Index features) {
  if (table.columns != features) {
    throw py::value_error("The model and X disagree on the number of features.");
  }
}

Output to_output(const py::dict& arrays, const char* name, Index rows, Index width) {
  if (!arrays.contains(name)) return {};
  py::array array = arrays[name];
  if (array.size() != rows * width || !(array.flags() & py::array::c_style)) {
    throw py::value_error("An output array has the wrong shape.");
  }
  if (to_element(array.dtype()) == Element::f32) {
    return {static_cast<float*>(array.mutable_data()), width};
  }
  return {static_cast<double*>(array.mutable_data()), width};
}

Vector to_vector(const Doubles& array) {
  return Eigen::Map<const Vector>(array.data(), array.size());
}

Matrix to_transposed_matrix(const Doubles& array) {
  return Eigen::Map<const Matrix>(array.data(), array.shape(1), array.shape(0));
}

Moments to_moments(const py::tuple& moments) {
  Moments result{moments[0].cast<double>(),
                 to_vector(moments[1].cast<Doubles>()),
                 {},
                 to_transposed_matrix(moments[2].cast<Doubles>())};
  result.variance = result.covariance.diagonal();
  return result;
}

py::tuple from_moments(Moments moments) {
  // The matrix is symmetric, so its transpose is the same matrix in C order.
  return py::make_tuple(moments.weight, std::move(moments.mean),
                        py::cast(std::move(moments.covariance)).attr("T"));
}

py::dict from_summary(const Summary& summary) {
  constexpr const char* kStops[] = {"converged", "iteration_limit", "stalled", "requested"};
  py::dict result;
  result["stop"] = kStops[static_cast<int>(summary.stop)];
  result["log_likelihoods"] = summary.log_likelihoods;
  return result;
}

void raise_on_signal() {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace loadstone::bindings
