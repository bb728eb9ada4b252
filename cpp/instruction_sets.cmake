# Sets `instruction_sets` to the builds that were asked for, `runnable_sets` to those that this CPU
# runs, and `options_for_<set>` to what the compiler needs for each.

set(options_for_v3 -march=x86-64-v3)
# Eigen's fast square root for AVX-512 makes NaN of infinity. GCC 12 warns of vectors that its own
# AVX-512 headers leave undefined on purpose.
set(options_for_v4 -march=x86-64-v4 -mprefer-vector-width=512 -DEIGEN_FAST_MATH=0
    "$<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized;-Wno-maybe-uninitialized>")

set(possible_sets baseline)
set(runnable_sets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC)
  list(APPEND possible_sets v3 v4)
  if(NOT CMAKE_CROSSCOMPILING)
    set(program ${CMAKE_CURRENT_BINARY_DIR}/list_sets.cpp)
    file(WRITE ${program} "#include <cstdio>
#include \"${CMAKE_CURRENT_SOURCE_DIR}/bindings/cpu/runnable.hpp\"
int main() { for (const char* name : runnable_sets()) std::printf(\"%s;\", name); }")
    try_run(status is_compiled ${CMAKE_CURRENT_BINARY_DIR} ${program} RUN_OUTPUT_VARIABLE found)
    if(NOT is_compiled OR NOT status EQUAL 0)
      message(FATAL_ERROR "The program that asks for this CPU's instruction sets failed.")
    endif()
    set(runnable_sets ${found})
  endif()
endif()

list(GET runnable_sets -1 best_set)
set(instruction_sets ${LOADSTONE_INSTRUCTION_SETS})
list(TRANSFORM instruction_sets REPLACE "^best$" ${best_set})
if("all" IN_LIST instruction_sets)
  set(instruction_sets ${possible_sets})
endif()
list(REMOVE_DUPLICATES instruction_sets)
foreach(name IN LISTS instruction_sets)
  if(NOT name IN_LIST possible_sets)
    message(FATAL_ERROR "LOADSTONE_INSTRUCTION_SETS has ${name}. Choose among ${possible_sets}.")
  endif()
endforeach()
