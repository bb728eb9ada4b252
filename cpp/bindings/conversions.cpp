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
      if (size <= 8) return by_size(Element::f16, Element::f16, Element::f32, Element::f64);
      break;
    case 'i':
      return by_size(Element::i8, Element::i16, Element::i32, Element::i64);
    case 'u':
    case 'b':
      return by_size(Element::u8, Element::u16, Element::u32, Element::u64);
  }
  throw py::type_error("The core cannot read this dtype.");
}

class PythonStream final : public Stream {
 public:
  explicit PythonStream(const py::object& stream)
      : stream_(stream),
        columns_(stream.attr("n_features").cast<Index>()),
        can_repeat_(stream.attr("can_repeat").cast<bool>()) {}

  Index columns() const override { return columns_; }
  bool can_repeat() const override { return can_repeat_; }
  std::string reduce(const std::string& request) override {
    const py::gil_scoped_acquire acquire;
    return stream_.attr("reduce")(py::bytes(request)).cast<std::string>();
  }

 private:
  py::object stream_;
  Index columns_;
  bool can_repeat_;
};

}  // namespace

Table to_table(const py::object& cells, const Weights& weights) {
  const bool sparse = !py::isinstance<py::array>(cells);
  const py::array values = sparse ? py::object(cells.attr("data")) : cells;
  const py::tuple shape = cells.attr("shape");
  if (shape.size() != 2 || (weights && weights->size() != shape[0].cast<Index>())) {
    throw py::value_error("The core needs a two-dimensional array and a weight for each row.");
  }
  Table table;
  table.cells = values.data();
  table.element = to_element(values.dtype());
  table.rows = shape[0].cast<Index>();
  table.columns = shape[1].cast<Index>();
  if (weights) table.weights = weights->data();
  if (sparse) {
    const py::array starts = cells.attr("indptr"), columns = cells.attr("indices");
    table.row_starts = starts.data();
    table.stored_columns = columns.data();
    table.long_indices = starts.itemsize() == 8;
    table.density = values.size() / std::max(table.size(), 1.0);
  } else {
    table.row_stride = values.strides(0) / values.itemsize();
    table.column_stride = values.strides(1) / values.itemsize();
  }
  return table;
}

Input::Input(const py::object& rows, const Weights& weights)
    : stream_(py::hasattr(rows, "can_repeat") ? std::make_unique<PythonStream>(rows) : nullptr),
      source_(stream_ ? Source(*stream_) : Source(to_table(rows, weights))) {}

Output to_output(const Into& given, Index rows, Index width) {
  if (!given) return {};
  py::array array = *given;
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
  if (array.ndim() != 2) throw py::value_error("A matrix of the model is not two-dimensional.");
  return Eigen::Map<const Matrix>(array.data(), array.shape(1), array.shape(0));
}

Moments to_moments(const MomentArrays& moments) {
  const auto& [weight, mean, covariance] = moments;
  Moments result{weight, to_vector(mean), {}, to_transposed_matrix(covariance)};
  const Index p = result.mean.size();
  if (p == 0 || result.covariance.rows() != p || result.covariance.cols() != p) {
    throw py::value_error("The mean and covariance of the Moments disagree on their size.");
  }
  result.variance = result.covariance.diagonal();
  const double zero = 0 * result.weight + (0 * result.mean).sum() + (0 * result.covariance).sum();
  if (std::isnan(zero) || result.weight < 0 || result.variance.minCoeff() < 0) {
    throw py::value_error("The Moments hold NaN, infinity, or a negative variance or count.");
  }
  return result;
}

MomentArrays from_moments(Moments moments) {
  // The matrix is symmetric, so its transpose is the same matrix in C order.
  return {moments.weight, Doubles(to_array(std::move(moments.mean))),
          Doubles(to_array(std::move(moments.covariance)).attr("T"))};
}

FactorArrays from_factor_parameters(factor::Parameters parameters) {
  return {Doubles(to_array(std::move(parameters.mean))),
          Doubles(to_array(std::move(parameters.loadings)).attr("T")),
          Doubles(to_array(std::move(parameters.noise_variance)))};
}

void raise_on_signal() {
  const py::gil_scoped_acquire acquire;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

}  // namespace loadstone::bindings
