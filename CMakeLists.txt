cmake_minimum_required(VERSION 3.18...3.31)
project(ortbench_native LANGUAGES CXX)

option(ORTBENCH_WERROR "Treat warnings as errors" OFF)
option(ORTBENCH_TESTS "Build the core's tests" OFF)
set(ORTBENCH_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

if(ORTBENCH_SANITIZE)
  add_compile_options(-fsanitize=${ORTBENCH_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${ORTBENCH_SANITIZE})
endif()

add_library(ortbench_flags INTERFACE)
if(MSVC)
  target_compile_options(ortbench_flags INTERFACE /W4 /fp:precise $<$<BOOL:${ORTBENCH_WERROR}>:/WX>)
else()
  # -ffp-contract=off: fused multiply-adds would make the random fill round differently on
  # different machines. -fno-trapping-math: this lets the compiler vectorise the fill's
  # comparisons, and does not change the results.
  # workers/runners.py passes the same two flags to cross-compilers.
  target_compile_options(ortbench_flags INTERFACE
    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -ffp-contract=off -fno-trapping-math
    $<$<BOOL:${ORTBENCH_WERROR}>:-Werror>)
endif()

find_package(Threads REQUIRED)
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/cpp/engines/*.cpp)
add_library(ortbench_core STATIC
  ${engine_sources}
  src/cpp/measure/distribution.cpp
  src/cpp/measure/reference.cpp
  src/cpp/nvidia/monitor.cpp
  src/cpp/nvidia/stream.cpp
  src/cpp/platform/$<IF:$<PLATFORM_ID:Windows>,windows,posix>.cpp
  src/cpp/platform/memory.cpp
  src/cpp/runner/frames.cpp
  src/cpp/runner/inputs.cpp
  src/cpp/runner/message.cpp
  src/cpp/runner/serve.cpp
  src/cpp/runner/supervisor.cpp
  src/cpp/runner/worker.cpp
  src/cpp/tensor/element_type.cpp
  src/cpp/tensor/fill.cpp
  src/cpp/tensor/greedy.cpp)
if(NOT WIN32)
  target_sources(ortbench_core PRIVATE src/cpp/runner/piped_turn.cpp)
endif()
target_include_directories(ortbench_core PUBLIC src/cpp)
target_link_libraries(ortbench_core PUBLIC ortbench_flags Threads::Threads ${CMAKE_DL_LIBS})

add_executable(ortbench-runner src/cpp/runner.cpp)
target_link_libraries(ortbench-runner PRIVATE ortbench_core)
if(CMAKE_SYSTEM_NAME MATCHES "Linux|Android")
  target_sources(ortbench-runner PRIVATE
    src/cpp/runner/child.cpp src/cpp/runner/files.cpp src/cpp/runner/forks.cpp
    src/cpp/runner/relay.cpp)
endif()

if(SKBUILD)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
               OPTIONAL_COMPONENTS Development.SABIModule)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_core STABLE_ABI NB_STATIC NB_SUPPRESS_WARNINGS src/cpp/python/module.cpp
    src/cpp/python/messages.cpp src/cpp/python/onnx_files.cpp
    src/cpp/onnx/outline.cpp src/cpp/onnx/strip.cpp)
  target_link_libraries(_core PRIVATE ortbench_core)
  foreach(target _core ortbench-runner)
    target_compile_definitions(${target} PRIVATE ORTBENCH_VERSION="${SKBUILD_PROJECT_VERSION_FULL}")
  endforeach()
  install(TARGETS _core LIBRARY DESTINATION ortbench_native)
  install(TARGETS ortbench-runner RUNTIME DESTINATION ortbench_native)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('plotly').origin)"
    OUTPUT_VARIABLE plotly_init OUTPUT_STRIP_TRAILING_WHITESPACE)
  get_filename_component(plotly_folder "${plotly_init}" DIRECTORY)
  install(FILES "${plotly_folder}/package_data/plotly.min.js" DESTINATION ortbench_native)
  # For cross-building the runner from an installed package.
  install(DIRECTORY src/cpp/ DESTINATION ortbench_native/runner_source
          PATTERN python EXCLUDE PATTERN onnx EXCLUDE PATTERN windows.cpp EXCLUDE)
endif()

if(ORTBENCH_TESTS)
  add_subdirectory(tests/cpp)
endif()
