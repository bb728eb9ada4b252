# The kernels and the block readers, compiled and tested once for each vector width.

include(CheckCXXSourceRuns)

file(GLOB tested_sources CONFIGURE_DEPENDS ../loadstone/base/*.cpp ../loadstone/kernels/*.cpp)
foreach(name fingerprints row_lanes row_products sequences source sparse table)
  list(APPEND tested_sources ../loadstone/data/${name}.cpp)
endforeach()
file(GLOB test_sources CONFIGURE_DEPENDS *.cpp)

# `doubles` is the number that a vector must then hold. Further arguments go to the compiler.
function(test_kernels name doubles)
  add_executable(kernels_${name} ${tested_sources} ${test_sources})
  target_include_directories(kernels_${name} PRIVATE ..)
  target_compile_definitions(kernels_${name} PRIVATE EIGEN_DONT_PARALLELIZE EXPECTED_WIDTH=${doubles})
  target_compile_options(kernels_${name} PRIVATE ${own_options} ${ARGN})
  target_link_libraries(kernels_${name} PRIVATE Eigen3::Eigen Threads::Threads)
  if(LOADSTONE_OPENMP)
    target_link_libraries(kernels_${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  add_test(NAME kernels_${name} COMMAND kernels_${name})
endfunction()

function(test_kernels_if_cpu_has feature doubles)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"${feature}\"); }" has_${feature})
  if(has_${feature})
    test_kernels(${feature} ${doubles} ${ARGN})
  endif()
endfunction()

test_kernels(scalar 1 -DEIGEN_DONT_VECTORIZE)
test_kernels(baseline 2)  # SSE2, or NEON
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC)
  test_kernels_if_cpu_has(avx2 4 -march=x86-64-v3)
  # GCC 12 warns of vectors that its own AVX-512 headers leave undefined on purpose.
  test_kernels_if_cpu_has(avx512dq 8 -march=x86-64-v4 -Wno-uninitialized
                          $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
endif()

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
