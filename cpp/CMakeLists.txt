file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS loadstone/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)

# Builds for different CPUs define the same symbols, so none may be visible to another.
function(add_python_module name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(exports ${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
    target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}")
  endif()
  install(TARGETS ${name} DESTINATION loadstone)
endfunction()

# The core and its Python module, for one instruction set.
function(add_core instruction_set)
  set(core core_${instruction_set})
  add_library(${core} STATIC ${core_sources})
  target_include_directories(${core} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${core} PUBLIC Eigen3::Eigen PRIVATE OpenMP::OpenMP_CXX)
  target_compile_definitions(${core} PUBLIC EIGEN_DONT_PARALLELIZE)
  if(NOT instruction_set STREQUAL "baseline")
    target_compile_options(${core} PUBLIC -march=x86-64-${instruction_set})
  endif()
  if(NOT MSVC)
    target_compile_options(${core} PUBLIC -Wall -Wextra -fno-math-errno -fno-trapping-math
                           $<$<BOOL:${LOADSTONE_WERROR}>:-Werror>)
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # GCC reports the alignment attributes of vector types used as template arguments.
    target_compile_options(${core} PUBLIC -Wno-ignored-attributes)
  endif()

  set(module _core_${instruction_set})
  add_python_module(${module} ${binding_sources})
  target_compile_definitions(${module} PRIVATE LOADSTONE_MODULE=${module})
  target_link_libraries(${module} PRIVATE ${core})
  target_compile_options(${module} PRIVATE $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)
endfunction()

foreach(instruction_set IN LISTS LOADSTONE_INSTRUCTION_SETS)
  add_core(${instruction_set})
endforeach()
list(GET LOADSTONE_INSTRUCTION_SETS 0 most_portable)
add_library(loadstone::core ALIAS core_${most_portable})

add_python_module(_cpu bindings/cpu/probe.cpp)
