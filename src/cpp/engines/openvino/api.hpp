// The part of OpenVINO's C API that we call. It is declared here so that building needs no headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ortbench::openvino {

struct Core;
struct Model;
struct Request;
struct Port;
struct Tensor;

struct Version {
  const char* build;
  const char* description;
};

struct Shape {
  std::int64_t rank;
  std::int64_t* sizes;
};

// A dynamic size or rank has different bounds, or -1 for both.
struct Bounds {
  std::int64_t least;
  std::int64_t most;
};

struct PartialShape {
  Bounds rank;
  Bounds* sizes;
};

struct NodeProfile {
  int status;
  std::int64_t wall_us;  // the mean over all runs so far
  std::int64_t cpu_us;
  const char* name;
  const char* kernel;
  const char* type;
};
constexpr int kExecuted = 2;

struct NodeProfiles {
  NodeProfile* nodes;
  std::size_t count;
};

// Each member is the function `ov_` plus its name. A status of 0 means success.
#define ORTBENCH_OPENVINO_FUNCTIONS(F)                                                     \
  F(const char*, get_last_err_msg, void)                                                   \
  F(void, free, const char*)                                                               \
  F(int, get_openvino_version, Version*)                                                   \
  F(int, core_create, Core**)                                                              \
  F(int, core_get_property, const Core*, const char*, const char*, char**)                 \
  F(int, core_set_property, const Core*, const char*, ...)                                 \
  F(int, core_compile_model_from_file, const Core*, const char*, const char*, std::size_t, \
    Model**, ...)                                                                          \
  F(int, compiled_model_get_property, const Model*, const char*, char**)                   \
  F(int, compiled_model_inputs_size, const Model*, std::size_t*)                           \
  F(int, compiled_model_outputs_size, const Model*, std::size_t*)                          \
  F(int, compiled_model_input_by_index, const Model*, std::size_t, Port**)                 \
  F(int, compiled_model_output_by_index, const Model*, std::size_t, Port**)                \
  F(int, compiled_model_create_infer_request, const Model*, Request**)                     \
  F(void, compiled_model_free, Model*)                                                     \
  F(int, port_get_any_name, const Port*, char**)                                           \
  F(int, port_get_element_type, const Port*, int*)                                         \
  F(int, port_get_partial_shape, const Port*, PartialShape*)                               \
  F(void, partial_shape_free, PartialShape*)                                               \
  F(void, output_const_port_free, Port*)                                                   \
  F(int, tensor_create_from_host_ptr, int, Shape, void*, Tensor**)                         \
  F(int, tensor_get_shape, const Tensor*, Shape*)                                          \
  F(int, tensor_get_element_type, const Tensor*, int*)                                     \
  F(int, tensor_data, const Tensor*, void**)                                               \
  F(void, tensor_free, Tensor*)                                                            \
  F(int, shape_free, Shape*)                                                               \
  F(int, infer_request_set_tensor, Request*, const char*, const Tensor*)                   \
  F(int, infer_request_set_input_tensor_by_index, Request*, std::size_t, const Tensor*)    \
  F(int, infer_request_get_output_tensor_by_index, const Request*, std::size_t, Tensor**)  \
  F(int, infer_request_infer, Request*)                                                    \
  F(int, infer_request_get_profiling_info, const Request*, NodeProfiles*)                  \
  F(void, profiling_info_list_free, NodeProfiles*)                                         \
  F(void, infer_request_free, Request*)

struct Api {
#define ORTBENCH_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  ORTBENCH_OPENVINO_FUNCTIONS(ORTBENCH_DECLARE)
#undef ORTBENCH_DECLARE
};

template <class Object>
using Handle = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace ortbench::openvino
