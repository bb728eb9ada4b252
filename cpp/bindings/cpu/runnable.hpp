// Which builds of the core this CPU runs. Both the installation and the import ask here.

#pragma once

#include <vector>

// The best comes last.
inline std::vector<const char*> runnable_sets() {
  std::vector<const char*> sets{"baseline"};
#if defined(__x86_64__) && defined(__GNUC__)
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2"))) {
    return sets;
  }
  sets.push_back("v3");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back("v4");
  }
#endif
  return sets;
}
