cmake_minimum_required(VERSION 3.20)
project(fit_and_score LANGUAGES CXX)

find_package(loadstone REQUIRED)
add_executable(fit_and_score fit_and_score.cpp)
target_link_libraries(fit_and_score PRIVATE loadstone::core)
