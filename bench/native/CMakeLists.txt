cmake_minimum_required(VERSION 3.18...3.31)
project(ortbench_bench LANGUAGES CXX)
set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_STANDARD 17)
add_subdirectory(../.. core)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
find_package(pybind11 CONFIG REQUIRED)

nanobind_add_module(with_nanobind NB_STATIC NB_SUPPRESS_WARNINGS with_nanobind.cpp)
pybind11_add_module(with_pybind11 with_pybind11.cpp)
foreach(target with_nanobind with_pybind11)
  target_link_libraries(${target} PRIVATE ortbench_core)
endforeach()
