#include "conversions.hpp"

PYBIND11_MODULE(LOADSTONE_MODULE, module) {
  loadstone::bindings::bind_progress(module);
  loadstone::bindings::bind_data(module);
  loadstone::bindings::bind_factor(module);
  loadstone::bindings::bind_mixture(module);
  loadstone::bindings::bind_exploratory(module);
  loadstone::bindings::bind_projection(module);
  loadstone::bindings::bind_sem(module);
}
