// Tells which builds of the core this CPU can run. It is a module of its own because merely
// loading a build for a newer CPU ends the process.

#include <pybind11/pybind11.h>

namespace {

pybind11::list instruction_sets() {
  pybind11::list sets;
  sets.append("baseline");
#if defined(__x86_64__) && defined(__GNUC__)
  const bool v3 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  if (v3) sets.append("v3");
#endif
  return sets;
}

}  // namespace

PYBIND11_MODULE(_cpu, module) { module.def("instruction_sets", &instruction_sets); }
