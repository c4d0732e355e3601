// Compiles only if our declaration of the C API agrees with ONNX Runtime's own header.
#include <onnxruntime_c_api.h>

#include <type_traits>

#include "engines/onnxruntime/api.hpp"
#include "official.hpp"

using namespace ortbench;
using namespace ortbench::ort;

SAME_TYPE(LogLevel, OrtLoggingLevel);
SAME_TYPE(ort::ExecutionMode, ::ExecutionMode);
SAME_TYPE(Optimization, GraphOptimizationLevel);
SAME_TYPE(ValueKind, ONNXType);
SAME_TYPE(AllocatorKind, OrtAllocatorType);
SAME_TYPE(MemoryUse, OrtMemType);
SAME_TYPE(MemoryPlace, OrtMemoryInfoDeviceType);
SAME_TYPE(HardwareKind, OrtHardwareDeviceType);
SAME_TYPE(ElementType, ONNXTensorElementDataType);

// The signatures are checked as convertible, not identical, because the official ones are noexcept.
#define CHECK_SLOT(Theirs, Ours, newest, position, name)                                   \
  static_assert(offsetof(Theirs, name) == (position) * sizeof(void*), #name " has moved"); \
  static_assert(                                                                           \
      std::is_convertible_v<decltype(Theirs::name), Official<decltype(Ours::name)>::Type>, \
      #name " has another signature");                                                     \
  static_assert(offsetof(Theirs, name) <= offsetof(Theirs, newest), #name " needs a newer API");
#define CHECK_17(position, name, ...) \
  CHECK_SLOT(OrtApi, Api, SessionOptionsAppendExecutionProvider_OpenVINO_V2, position, name)
#define CHECK_23(position, name, ...) CHECK_SLOT(OrtApi, NewerApi, CopyTensors, position, name)
#define CHECK_COMPILE(position, name, ...) \
  CHECK_SLOT(OrtCompileApi, CompileApi, CompileModel, position, name)
ORTBENCH_SLOTS(CHECK_17)
ORTBENCH_NEWER_SLOTS(CHECK_23)
ORTBENCH_COMPILE_SLOTS(CHECK_COMPILE)

static_assert(offsetof(OrtApiBase, GetApi) == offsetof(EntryPoints, table_for));
static_assert(offsetof(OrtApiBase, GetVersionString) == offsetof(EntryPoints, version));

#define SAME_VALUE(ours, theirs) static_assert(static_cast<int>(ours) == (theirs))
SAME_VALUE(LogLevel::kError, ORT_LOGGING_LEVEL_ERROR);
SAME_VALUE(ort::ExecutionMode::kSequential, ORT_SEQUENTIAL);
SAME_VALUE(ort::ExecutionMode::kParallel, ORT_PARALLEL);
SAME_VALUE(Optimization::kNone, ORT_DISABLE_ALL);
SAME_VALUE(Optimization::kBasic, ORT_ENABLE_BASIC);
SAME_VALUE(Optimization::kExtended, ORT_ENABLE_EXTENDED);
SAME_VALUE(Optimization::kAll, ORT_ENABLE_ALL);
SAME_VALUE(ValueKind::kTensor, ONNX_TYPE_TENSOR);
SAME_VALUE(ValueKind::kSequence, ONNX_TYPE_SEQUENCE);
SAME_VALUE(ValueKind::kMap, ONNX_TYPE_MAP);
SAME_VALUE(ValueKind::kOptional, ONNX_TYPE_OPTIONAL);
SAME_VALUE(ElementType::kFloat32, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
SAME_VALUE(ElementType::kBfloat16, ONNX_TENSOR_ELEMENT_DATA_TYPE_BFLOAT16);
SAME_VALUE(ElementType::kInt4, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT4);
SAME_VALUE(ElementType::kFloat4E2M1, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1);
SAME_VALUE(ElementType::kUint2, ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2);
SAME_VALUE(ElementType::kInt2, ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2);
SAME_VALUE(LogLevel::kVerbose, ORT_LOGGING_LEVEL_VERBOSE);
SAME_VALUE(Optimization::kLayout, ORT_ENABLE_LAYOUT);
SAME_VALUE(AllocatorKind::kDevice, OrtDeviceAllocator);
SAME_VALUE(MemoryUse::kDefault, OrtMemTypeDefault);
SAME_VALUE(MemoryUse::kHostOutput, OrtMemTypeCPUOutput);
SAME_VALUE(MemoryPlace::kHost, OrtMemoryInfoDeviceType_CPU);
SAME_VALUE(HardwareKind::kCpu, OrtHardwareDeviceType_CPU);
SAME_VALUE(HardwareKind::kGpu, OrtHardwareDeviceType_GPU);
SAME_VALUE(HardwareKind::kNpu, OrtHardwareDeviceType_NPU);
