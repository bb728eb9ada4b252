// Tells which builds of the core this CPU can run. It is a module of its own because merely
// loading a build for a newer CPU ends the process.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "runnable.hpp"

PYBIND11_MODULE(_cpu, module) { module.def("instruction_sets", &runnable_sets); }
