add_executable(core-tests core_tests.cpp)
target_link_libraries(core-tests PRIVATE ortbench_core)
set_target_properties(core-tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
