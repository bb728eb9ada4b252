# The Python modules: one for each instruction set, and the probe that chooses among them.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)

# Builds for different CPUs define the same symbols, so none may be visible to another.
function(add_python_module name)
  pybind11_add_module(${name} NO_EXTRAS ${ARGN})
  target_compile_options(${name} PRIVATE ${own_options} $<$<NOT:$<CXX_COMPILER_ID:MSVC>>:-O1>)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    set(exports ${CMAKE_CURRENT_SOURCE_DIR}/bindings/exports.map)
    target_link_options(${name} PRIVATE "LINKER:--version-script=${exports}")
  endif()
  install(TARGETS ${name} DESTINATION loadstone)
endfunction()

foreach(instruction_set IN LISTS instruction_sets)
  set(module _core_${instruction_set})
  add_core(core_${instruction_set} ${instruction_set})
  add_python_module(${module} ${binding_sources})
  target_compile_definitions(${module} PRIVATE LOADSTONE_MODULE=${module})
  target_link_libraries(${module} PRIVATE core_${instruction_set})
endforeach()

add_python_module(_cpu bindings/cpu/probe.cpp)
