// The part of ONNX Runtime's C API that we call. The API is an append-only table of
// function pointers, so a position and a signature are all that a call needs.
// tests/cpp/check_api.cpp holds every line here against the official header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "platform/platform.hpp"
#include "tensor/element_type.hpp"

struct OrtAllocator;
struct OrtEnv;
struct OrtOptionalTypeInfo;
struct OrtRunOptions;
struct OrtSequenceTypeInfo;
struct OrtSession;
struct OrtSessionOptions;
struct OrtStatus;
struct OrtTensorTypeAndShapeInfo;
struct OrtTypeInfo;
struct OrtValue;

#ifdef _WIN32
#define ORTBENCH_CALL __stdcall
#else
#define ORTBENCH_CALL
#endif

namespace ortbench::ort {

constexpr std::uint32_t kApiVersion = 17;

enum class LogLevel : int { kError = 3 };
enum class ExecutionMode : int { kSequential = 0, kParallel = 1 };
enum class Optimization : int { kNone = 0, kBasic = 1, kExtended = 2, kAll = 99 };
enum class ValueKind : int { kUnknown = 0, kTensor = 1, kSequence = 2, kMap = 3, kOptional = 6 };

using Status = OrtStatus*;
using Path = const platform::PathChar*;
using Names = const char* const*;
using Values = const OrtValue* const*;
using TensorInfo = OrtTensorTypeAndShapeInfo;

// X(position, name, result, parameters...)
// clang-format off
#define ORTBENCH_SLOTS(X)                                                                         \
  X(2, GetErrorMessage, const char*, const OrtStatus*)                                            \
  X(3, CreateEnv, Status, LogLevel, const char*, OrtEnv**)                                        \
  X(6, DisableTelemetryEvents, Status, const OrtEnv*)                                             \
  X(7, CreateSession, Status, const OrtEnv*, Path, const OrtSessionOptions*, OrtSession**)        \
  X(9, Run, Status, OrtSession*, const OrtRunOptions*, Names, Values, size_t, Names, size_t,      \
    OrtValue**)                                                                                   \
  X(10, CreateSessionOptions, Status, OrtSessionOptions**)                                        \
  X(13, SetSessionExecutionMode, Status, OrtSessionOptions*, ExecutionMode)                       \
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
  X(76, AllocatorFree, Status, OrtAllocator*, void*)                                              \
  X(78, GetAllocatorWithDefaultOptions, Status, OrtAllocator**)                                   \
  X(80, GetValue, Status, const OrtValue*, int, OrtAllocator*, OrtValue**)                        \
  X(81, GetValueCount, Status, const OrtValue*, size_t*)                                          \
  X(82, CreateValue, Status, Values, size_t, ValueKind, OrtValue**)                               \
  X(92, ReleaseEnv, void, OrtEnv*)                                                                \
  X(93, ReleaseStatus, void, OrtStatus*)                                                          \
  X(95, ReleaseSession, void, OrtSession*)                                                        \
  X(96, ReleaseValue, void, OrtValue*)                                                            \
  X(97, ReleaseRunOptions, void, OrtRunOptions*)                                                  \
  X(98, ReleaseTypeInfo, void, OrtTypeInfo*)                                                      \
  X(99, ReleaseTensorTypeAndShapeInfo, void, TensorInfo*)                                         \
  X(100, ReleaseSessionOptions, void, OrtSessionOptions*)                                         \
  X(104, CastTypeInfoToSequenceTypeInfo, Status, const OrtTypeInfo*, const OrtSequenceTypeInfo**) \
  X(107, GetSequenceElementType, Status, const OrtSequenceTypeInfo*, OrtTypeInfo**)               \
  X(127, GetStringTensorElementLength, Status, const OrtValue*, size_t, size_t*)                  \
  X(128, GetStringTensorElement, Status, const OrtValue*, size_t, size_t, void*)                  \
  X(130, AddSessionConfigEntry, Status, OrtSessionOptions*, const char*, const char*)             \
  X(192, HasValue, Status, const OrtValue*, int*)                                                 \
  X(228, RegisterCustomOpsLibrary_V2, Status, OrtSessionOptions*, Path)                           \
  X(250, CastTypeInfoToOptionalTypeInfo, Status, const OrtTypeInfo*, const OrtOptionalTypeInfo**) \
  X(251, GetOptionalContainedTypeInfo, Status, const OrtOptionalTypeInfo*, OrtTypeInfo**)
// clang-format on

struct Api {
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are types and names
#define ORTBENCH_DECLARE(position, name, Result, ...) Result(ORTBENCH_CALL* name)(__VA_ARGS__);
  ORTBENCH_SLOTS(ORTBENCH_DECLARE)
#undef ORTBENCH_DECLARE
};

// What the library's one exported function, OrtGetApiBase, points to.
struct EntryPoints {
  const void*(ORTBENCH_CALL* table_for)(std::uint32_t version);
  const char*(ORTBENCH_CALL* version)();
};

}  // namespace ortbench::ort
