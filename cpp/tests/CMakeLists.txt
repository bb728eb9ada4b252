# The kernels and the block readers, compiled and tested once for each vector width.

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

test_kernels(scalar 1 -DEIGEN_DONT_VECTORIZE)
test_kernels(baseline 2)  # SSE2, or NEON
if(v3 IN_LIST runnable_sets)
  test_kernels(v3 4 ${options_for_v3})
endif()
if(v4 IN_LIST runnable_sets)
  test_kernels(v4 8 "${options_for_v4}")
endif()
option(LOADSTONE_TEST_PLAIN "Test the widest vectors in plain code, even if the CPU has them" OFF)
if(LOADSTONE_TEST_PLAIN OR NOT v4 IN_LIST runnable_sets)
  test_kernels(plain 8 -include ${CMAKE_CURRENT_SOURCE_DIR}/plain_vectors.hpp)
endif()

add_test(NAME layers COMMAND ${CMAKE_COMMAND} -P ${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake)
