cmake_minimum_required(VERSION 3.20)
project(loadstone LANGUAGES CXX)

option(LOADSTONE_WERROR "Treat compiler warnings as errors" OFF)
option(LOADSTONE_UNITY "Compile each library as one file: fastest for a clean build" ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC)
  set(every_instruction_set baseline v3)
else()
  set(every_instruction_set baseline)
endif()
set(LOADSTONE_INSTRUCTION_SETS "${every_instruction_set}" CACHE STRING "Builds of the core to make")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_UNITY_BUILD ${LOADSTONE_UNITY})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# The suffix finds the build requirement cmeel-eigen. Without it CMake takes a system copy.
find_package(Eigen3 CONFIG REQUIRED PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)
find_package(OpenMP REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

add_subdirectory(cpp)
