// The part of ONNX Runtime's C API that we call. The API is an append-only table of function
// pointers, so a position and a signature are all that a call needs. tests/cpp/check_api.cpp checks
// every declaration here against the official header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/platform.hpp"
#include "tensor/element_type.hpp"

struct OrtAllocator;
struct OrtArenaCfg;
struct OrtCANNProviderOptions;
struct OrtCompileApi;
struct OrtCUDAProviderOptionsV2;
struct OrtDnnlProviderOptions;
struct OrtEnv;
struct OrtEpDevice;
struct OrtHardwareDevice;
struct OrtIoBinding;
struct OrtKeyValuePairs;
struct OrtMemoryInfo;
struct OrtModelCompilationOptions;
struct OrtOptionalTypeInfo;
struct OrtROCMProviderOptions;
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtSyncStream;
struct OrtTensorRTProviderOptionsV2;
struct OrtTensorTypeAndShapeInfo;
struct OrtThreadingOptions;
struct OrtTypeInfo;
struct OrtValue;

#ifdef _WIN32
#define ORTBENCH_CALL __stdcall
#else
#define ORTBENCH_CALL
#endif

namespace ortbench::ort {

constexpr std::uint32_t kApiVersion = 17;
constexpr std::uint32_t kNewerApiVersion = 23;

enum class LogLevel : int { kVerbose = 0, kError = 3 };
enum class ExecutionMode : int { kSequential = 0, kParallel = 1 };
enum class Optimization : int { kNone = 0, kBasic = 1, kExtended = 2, kLayout = 3, kAll = 99 };
enum class ValueKind : int { kUnknown = 0, kTensor = 1, kSequence = 2, kMap = 3, kOptional = 6 };
enum class AllocatorKind : int { kDevice = 0 };
enum class MemoryUse : int { kHostOutput = -1, kDefault = 0 };
enum class MemoryPlace : int { kHost = 0 };
enum class HardwareKind : int { kCpu = 0, kGpu = 1, kNpu = 2 };

using Status = OrtStatus*;
using Logger = void(ORTBENCH_CALL*)(void* context, LogLevel, const char* category, const char* id,
                                    const char* location, const char* message);
using Path = const platform::PathChar*;
using Names = const char* const*;
using Values = const OrtValue* const*;
using Devices = const OrtEpDevice* const*;
using TensorInfo = OrtTensorTypeAndShapeInfo;
using Compilation = OrtModelCompilationOptions;
using CannOptions = OrtCANNProviderOptions;
using CudaOptions = OrtCUDAProviderOptionsV2;
using DnnlOptions = OrtDnnlProviderOptions;
using RocmOptions = OrtROCMProviderOptions;
using TensorRtOptions = OrtTensorRTProviderOptionsV2;

// X(position, name, result, parameters...)
// clang-format off
#define ORTBENCH_SLOTS(X)                                                                         \
  X(2, GetErrorMessage, const char*, const OrtStatus*)                                            \
  X(3, CreateEnv, Status, LogLevel, const char*, OrtEnv**)                                        \
  X(4, CreateEnvWithCustomLogger, Status, Logger, void*, LogLevel, const char*, OrtEnv**)         \
  X(6, DisableTelemetryEvents, Status, const OrtEnv*)                                             \
  X(7, CreateSession, Status, const OrtEnv*, Path, const OrtSessionOptions*, OrtSession**)        \
  X(8, CreateSessionFromArray, Status, const OrtEnv*, const void*, size_t,                        \
    const OrtSessionOptions*, OrtSession**)                                                       \
  X(9, Run, Status, OrtSession*, const OrtRunOptions*, Names, Values, size_t, Names, size_t,      \
    OrtValue**)                                                                                   \
  X(10, CreateSessionOptions, Status, OrtSessionOptions**)                                        \
  X(11, SetOptimizedModelFilePath, Status, OrtSessionOptions*, Path)                              \
  X(13, SetSessionExecutionMode, Status, OrtSessionOptions*, ExecutionMode)                       \
  X(14, EnableProfiling, Status, OrtSessionOptions*, Path)                                        \
  X(17, DisableMemPattern, Status, OrtSessionOptions*)                                            \
  X(19, DisableCpuMemArena, Status, OrtSessionOptions*)                                           \
  X(23, SetSessionGraphOptimizationLevel, Status, OrtSessionOptions*, Optimization)               \
  X(24, SetIntraOpNumThreads, Status, OrtSessionOptions*, int)                                    \
  X(25, SetInterOpNumThreads, Status, OrtSessionOptions*, int)                                    \
  X(30, SessionGetInputCount, Status, const OrtSession*, size_t*)                                 \
  X(31, SessionGetOutputCount, Status, const OrtSession*, size_t*)                                \
  X(33, SessionGetInputTypeInfo, Status, const OrtSession*, size_t, OrtTypeInfo**)                \
  X(34, SessionGetOutputTypeInfo, Status, const OrtSession*, size_t, OrtTypeInfo**)               \
  X(36, SessionGetInputName, Status, const OrtSession*, size_t, OrtAllocator*, char**)            \
  X(37, SessionGetOutputName, Status, const OrtSession*, size_t, OrtAllocator*, char**)           \
  X(39, CreateRunOptions, Status, OrtRunOptions**)                                                \
  X(48, CreateTensorAsOrtValue, Status, OrtAllocator*, const int64_t*, size_t, ElementType,       \
    OrtValue**)                                                                                   \
  X(51, GetTensorMutableData, Status, OrtValue*, void**)                                          \
  X(52, FillStringTensor, Status, OrtValue*, Names, size_t)                                       \
  X(55, CastTypeInfoToTensorInfo, Status, const OrtTypeInfo*, const TensorInfo**)                 \
  X(56, GetOnnxTypeFromTypeInfo, Status, const OrtTypeInfo*, ValueKind*)                          \
  X(60, GetTensorElementType, Status, const TensorInfo*, ElementType*)                            \
  X(61, GetDimensionsCount, Status, const TensorInfo*, size_t*)                                   \
  X(62, GetDimensions, Status, const TensorInfo*, int64_t*, size_t)                               \
  X(63, GetSymbolicDimensions, Status, const TensorInfo*, const char**, size_t)                   \
  X(65, GetTensorTypeAndShape, Status, const OrtValue*, TensorInfo**)                             \
  X(67, GetValueType, Status, const OrtValue*, ValueKind*)                                        \
  X(68, CreateMemoryInfo, Status, const char*, AllocatorKind, int, MemoryUse, OrtMemoryInfo**)    \
  X(76, AllocatorFree, Status, OrtAllocator*, void*)                                              \
  X(78, GetAllocatorWithDefaultOptions, Status, OrtAllocator**)                                   \
  X(79, AddFreeDimensionOverride, Status, OrtSessionOptions*, const char*, int64_t)               \
  X(80, GetValue, Status, const OrtValue*, int, OrtAllocator*, OrtValue**)                        \
  X(81, GetValueCount, Status, const OrtValue*, size_t*)                                          \
  X(82, CreateValue, Status, Values, size_t, ValueKind, OrtValue**)                               \
  X(92, ReleaseEnv, void, OrtEnv*)                                                                \
  X(93, ReleaseStatus, void, OrtStatus*)                                                          \
  X(94, ReleaseMemoryInfo, void, OrtMemoryInfo*)                                                  \
  X(95, ReleaseSession, void, OrtSession*)                                                        \
  X(96, ReleaseValue, void, OrtValue*)                                                            \
  X(97, ReleaseRunOptions, void, OrtRunOptions*)                                                  \
  X(98, ReleaseTypeInfo, void, OrtTypeInfo*)                                                      \
  X(99, ReleaseTensorTypeAndShapeInfo, void, TensorInfo*)                                         \
  X(100, ReleaseSessionOptions, void, OrtSessionOptions*)                                         \
  X(104, CastTypeInfoToSequenceTypeInfo, Status, const OrtTypeInfo*, const OrtSequenceTypeInfo**) \
  X(107, GetSequenceElementType, Status, const OrtSequenceTypeInfo*, OrtTypeInfo**)               \
  X(110, SessionEndProfiling, Status, OrtSession*, OrtAllocator*, char**)                         \
  X(119, CreateEnvWithGlobalThreadPools, Status, LogLevel, const char*,                           \
    const OrtThreadingOptions*, OrtEnv**)                                                         \
  X(120, DisablePerSessionThreads, Status, OrtSessionOptions*)                                    \
  X(121, CreateThreadingOptions, Status, OrtThreadingOptions**)                                   \
  X(122, ReleaseThreadingOptions, void, OrtThreadingOptions*)                                     \
  X(124, AddFreeDimensionOverrideByName, Status, OrtSessionOptions*, const char*, int64_t)        \
  X(125, GetAvailableProviders, Status, char***, int*)                                            \
  X(126, ReleaseAvailableProviders, Status, char**, int)                                          \
  X(127, GetStringTensorElementLength, Status, const OrtValue*, size_t, size_t*)                  \
  X(128, GetStringTensorElement, Status, const OrtValue*, size_t, size_t, void*)                  \
  X(130, AddSessionConfigEntry, Status, OrtSessionOptions*, const char*, const char*)             \
  X(131, CreateAllocator, Status, const OrtSession*, const OrtMemoryInfo*, OrtAllocator**)        \
  X(132, ReleaseAllocator, void, OrtAllocator*)                                                   \
  X(133, RunWithBinding, Status, OrtSession*, const OrtRunOptions*, const OrtIoBinding*)          \
  X(134, CreateIoBinding, Status, OrtSession*, OrtIoBinding**)                                    \
  X(135, ReleaseIoBinding, void, OrtIoBinding*)                                                   \
  X(136, BindInput, Status, OrtIoBinding*, const char*, const OrtValue*)                          \
  X(137, BindOutput, Status, OrtIoBinding*, const char*, const OrtValue*)                         \
  X(138, BindOutputToDevice, Status, OrtIoBinding*, const char*, const OrtMemoryInfo*)            \
  X(140, GetBoundOutputValues, Status, const OrtIoBinding*, OrtAllocator*, OrtValue***, size_t*)  \
  X(147, SetGlobalIntraOpNumThreads, Status, OrtThreadingOptions*, int)                           \
  X(148, SetGlobalInterOpNumThreads, Status, OrtThreadingOptions*, int)                           \
  X(149, SetGlobalSpinControl, Status, OrtThreadingOptions*, int)                                 \
  X(153, SessionOptionsAppendExecutionProvider_ROCM, Status, OrtSessionOptions*,                  \
    const RocmOptions*)                                                                           \
  X(155, SetGlobalDenormalAsZero, Status, OrtThreadingOptions*)                                   \
  X(157, ReleaseArenaCfg, void, OrtArenaCfg*)                                                     \
  X(164, CreateArenaCfgV2, Status, Names, const size_t*, size_t, OrtArenaCfg**)                   \
  X(165, AddRunConfigEntry, Status, OrtRunOptions*, const char*, const char*)                     \
  X(170, SessionOptionsAppendExecutionProvider_TensorRT_V2, Status, OrtSessionOptions*,           \
    const TensorRtOptions*)                                                                       \
  X(171, CreateTensorRTProviderOptions, Status, TensorRtOptions**)                                \
  X(172, UpdateTensorRTProviderOptions, Status, TensorRtOptions*, Names, Names, size_t)           \
  X(174, ReleaseTensorRTProviderOptions, void, TensorRtOptions*)                                  \
  X(175, EnableOrtCustomOps, Status, OrtSessionOptions*)                                          \
  X(192, HasValue, Status, const OrtValue*, int*)                                                 \
  X(202, SynchronizeBoundInputs, Status, OrtIoBinding*)                                           \
  X(203, SynchronizeBoundOutputs, Status, OrtIoBinding*)                                          \
  X(204, SessionOptionsAppendExecutionProvider_CUDA_V2, Status, OrtSessionOptions*,               \
    const CudaOptions*)                                                                           \
  X(205, CreateCUDAProviderOptions, Status, CudaOptions**)                                        \
  X(206, UpdateCUDAProviderOptions, Status, CudaOptions*, Names, Names, size_t)                   \
  X(208, ReleaseCUDAProviderOptions, void, CudaOptions*)                                          \
  X(216, SessionOptionsAppendExecutionProvider, Status, OrtSessionOptions*, const char*, Names,   \
    Names, size_t)                                                                                \
  X(220, SessionOptionsAppendExecutionProvider_CANN, Status, OrtSessionOptions*,                  \
    const CannOptions*)                                                                           \
  X(221, CreateCANNProviderOptions, Status, CannOptions**)                                        \
  X(222, UpdateCANNProviderOptions, Status, CannOptions*, Names, Names, size_t)                   \
  X(224, ReleaseCANNProviderOptions, void, CannOptions*)                                          \
  X(225, MemoryInfoGetDeviceType, void, const OrtMemoryInfo*, MemoryPlace*)                       \
  X(226, UpdateEnvWithCustomLogLevel, Status, OrtEnv*, LogLevel)                                  \
  X(228, RegisterCustomOpsLibrary_V2, Status, OrtSessionOptions*, Path)                           \
  X(239, SessionOptionsAppendExecutionProvider_Dnnl, Status, OrtSessionOptions*,                  \
    const DnnlOptions*)                                                                           \
  X(240, CreateDnnlProviderOptions, Status, DnnlOptions**)                                        \
  X(241, UpdateDnnlProviderOptions, Status, DnnlOptions*, Names, Names, size_t)                   \
  X(243, ReleaseDnnlProviderOptions, void, DnnlOptions*)                                          \
  X(250, CastTypeInfoToOptionalTypeInfo, Status, const OrtTypeInfo*, const OrtOptionalTypeInfo**) \
  X(251, GetOptionalContainedTypeInfo, Status, const OrtOptionalTypeInfo*, OrtTypeInfo**)         \
  X(255, CreateROCMProviderOptions, Status, RocmOptions**)                                        \
  X(256, UpdateROCMProviderOptions, Status, RocmOptions*, Names, Names, size_t)                   \
  X(258, ReleaseROCMProviderOptions, void, RocmOptions*)                                          \
  X(259, CreateAndRegisterAllocatorV2, Status, OrtEnv*, const char*, const OrtMemoryInfo*,        \
    const OrtArenaCfg*, Names, Names, size_t)                                                     \
  X(261, UpdateTensorRTProviderOptionsWithValue, Status, TensorRtOptions*, const char*, void*)    \
  X(263, UpdateCUDAProviderOptionsWithValue, Status, CudaOptions*, const char*, void*)

// These functions need API version 23. Plugin providers, device memory and compiling use them.
#define ORTBENCH_NEWER_SLOTS(X)                                                                   \
  X(294, GetCompileApi, const OrtCompileApi*, void)                                               \
  X(298, GetKeyValuePairs, void, const OrtKeyValuePairs*, Names*, Names*, size_t*)                \
  X(301, RegisterExecutionProviderLibrary, Status, OrtEnv*, const char*, Path)                    \
  X(303, GetEpDevices, Status, const OrtEnv*, Devices*, size_t*)                                  \
  X(304, SessionOptionsAppendExecutionProvider_V2, Status, OrtSessionOptions*, OrtEnv*, Devices,  \
    size_t, Names, Names, size_t)                                                                 \
  X(307, HardwareDevice_Type, HardwareKind, const OrtHardwareDevice*)                             \
  X(309, HardwareDevice_Vendor, const char*, const OrtHardwareDevice*)                            \
  X(312, EpDevice_EpName, const char*, const OrtEpDevice*)                                        \
  X(313, EpDevice_EpVendor, const char*, const OrtEpDevice*)                                      \
  X(314, EpDevice_EpMetadata, const OrtKeyValuePairs*, const OrtEpDevice*)                        \
  X(316, EpDevice_Device, const OrtHardwareDevice*, const OrtEpDevice*)                           \
  X(380, SessionGetMemoryInfoForInputs, Status, const OrtSession*, const OrtMemoryInfo**, size_t) \
  X(381, SessionGetMemoryInfoForOutputs, Status, const OrtSession*, const OrtMemoryInfo**,        \
    size_t)                                                                                       \
  X(386, CopyTensors, Status, const OrtEnv*, Values, OrtValue* const*, OrtSyncStream*, size_t)

// The table that GetCompileApi returns.
#define ORTBENCH_COMPILE_SLOTS(X)                                                                 \
  X(0, ReleaseModelCompilationOptions, void, Compilation*)                                        \
  X(1, CreateModelCompilationOptionsFromSessionOptions, Status, const OrtEnv*,                    \
    const OrtSessionOptions*, Compilation**)                                                      \
  X(2, ModelCompilationOptions_SetInputModelPath, Status, Compilation*, Path)                     \
  X(4, ModelCompilationOptions_SetOutputModelPath, Status, Compilation*, Path)                    \
  X(7, ModelCompilationOptions_SetEpContextEmbedMode, Status, Compilation*, bool)                 \
  X(8, CompileModel, Status, const OrtEnv*, const Compilation*)
// clang-format on

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are types and names
#define ORTBENCH_DECLARE(position, name, Result, ...) Result(ORTBENCH_CALL* name)(__VA_ARGS__);
struct Api {
  ORTBENCH_SLOTS(ORTBENCH_DECLARE)
};
struct NewerApi {
  ORTBENCH_NEWER_SLOTS(ORTBENCH_DECLARE)
};
struct CompileApi {
  ORTBENCH_COMPILE_SLOTS(ORTBENCH_DECLARE)
};
#undef ORTBENCH_DECLARE

// The table returned by OrtGetApiBase, the library's entry point.
struct EntryPoints {
  const void*(ORTBENCH_CALL* table_for)(std::uint32_t version);
  const char*(ORTBENCH_CALL* version)();
};

}  // namespace ortbench::ort
