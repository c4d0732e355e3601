# The project's own targets, with the extension linked by hand, since CMake cannot ask a Windows
# Python about itself from here.
cmake_minimum_required(VERSION 3.18...3.31)
project(ortbench_for_wine LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
add_link_options(-static -s)
add_compile_options(-O1)
set(root ${PROJECT_SOURCE_DIR}/../../..)
add_subdirectory(${root} project)

add_library(nanobind STATIC ${NANOBIND}/src/nb_combined.cpp)
target_include_directories(nanobind SYSTEM PUBLIC
  ${NANOBIND}/include ${NANOBIND}/ext/robin_map/include ${WINDOWS_PYTHON}/include)
target_compile_definitions(nanobind PUBLIC MS_WIN64 NDEBUG)

file(GLOB sources ${root}/src/cpp/python/*.cpp ${root}/src/cpp/onnx/*.cpp)
add_library(_core MODULE ${sources})
target_link_libraries(_core PRIVATE ortbench_core nanobind ${WINDOWS_PYTHON}/python312.dll)
target_compile_definitions(_core PRIVATE ORTBENCH_VERSION="${VERSION}")
set_target_properties(_core PROPERTIES PREFIX "" SUFFIX .pyd)

add_library(crash MODULE crash.cpp)
set_target_properties(crash PROPERTIES PREFIX "")
