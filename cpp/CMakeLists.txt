include(GNUInstallDirs)
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS loadstone/*.cpp)

if(MSVC)
  set(own_options /bigobj /permissive- /Zc:lambda)
else()
  # GCC reports the alignment attributes of vector types used as template arguments.
  set(own_options -Wall -Wextra -fno-math-errno -fno-trapping-math
      $<$<CXX_COMPILER_ID:GNU>:-Wno-ignored-attributes> $<$<BOOL:${LOADSTONE_WERROR}>:-Werror>)
endif()

include(instruction_sets.cmake)

function(add_core name instruction_set)
  add_library(${name} STATIC ${core_sources})
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
  target_compile_features(${name} PUBLIC cxx_std_17)
  target_compile_options(${name} PRIVATE ${own_options})
  target_compile_definitions(${name} PRIVATE EIGEN_DONT_PARALLELIZE)
  target_link_libraries(${name} PUBLIC Eigen3::Eigen PRIVATE Threads::Threads)
  if(LOADSTONE_OPENMP)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  target_compile_options(${name} PUBLIC ${options_for_${instruction_set}})
endfunction()

if(LOADSTONE_PYTHON)
  include(bindings/modules.cmake)
  return()
endif()

if(LOADSTONE_TESTS)
  add_subdirectory(tests)
  return()
endif()

list(GET instruction_sets 0 instruction_set)
add_core(core ${instruction_set})
add_library(loadstone::core ALIAS core)
set_target_properties(core PROPERTIES OUTPUT_NAME loadstone)
# Eigen's allocator and layouts follow the CPU flags, which a program need not share with us.
target_compile_definitions(core PUBLIC EIGEN_MAX_ALIGN_BYTES=64 EIGEN_MAX_STATIC_ALIGN_BYTES=64)

add_executable(benchmark_eigensystem EXCLUDE_FROM_ALL benchmarks/eigensystem.cpp)
target_link_libraries(benchmark_eigensystem PRIVATE core)

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/loadstone)
configure_file(loadstone-config.cmake.in loadstone-config.cmake @ONLY)
write_basic_package_version_file(loadstone-config-version.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS core EXPORT loadstone INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT loadstone NAMESPACE loadstone:: FILE loadstone-targets.cmake DESTINATION ${package})
install(DIRECTORY loadstone TYPE INCLUDE FILES_MATCHING PATTERN *.hpp)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/loadstone-config.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/loadstone-config-version.cmake DESTINATION ${package})
