// The part of LiteRT's C API that we call. Its wheel has no headers, and its ABI changes between
// releases, so the loader accepts only those that these declarations were tested with.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace ortbench::litert {

struct Environment;
struct Model;
struct Signature;
struct Tensor;
struct Options;
struct OpaqueOptions;
struct CompiledModel;
struct Requirements;
struct Buffer;

constexpr std::size_t kMaxRank = 8;
constexpr std::uint32_t kRankMask = 0x7F;
constexpr int kCpuAccelerator = 1;
constexpr int kLockToRead = 0;
constexpr int kLockToWrite = 1;

struct Layout {
  std::uint32_t rank_and_flags;
  std::array<std::int32_t, kMaxRank> sizes;
  std::array<std::uint32_t, kMaxRank> strides;
};

struct TensorType {
  int element_type;
  Layout layout;
};

// Each member is the function `LiteRt` plus its name. A status of 0 means success.
#define ORTBENCH_LITERT_FUNCTIONS(F)                                                             \
  F(int, CreateEnvironment, int, const void*, Environment**)                                     \
  F(int, CreateModelFromFile, Environment*, const char*, Model**)                                \
  F(void, DestroyModel, Model*)                                                                  \
  F(int, GetNumModelSignatures, Model*, std::size_t*)                                            \
  F(int, GetModelSignature, Model*, std::size_t, Signature**)                                    \
  F(int, GetSignatureKey, Signature*, const char**)                                              \
  F(int, GetNumSignatureInputs, Signature*, std::size_t*)                                        \
  F(int, GetNumSignatureOutputs, Signature*, std::size_t*)                                       \
  F(int, GetSignatureInputName, Signature*, std::size_t, const char**)                           \
  F(int, GetSignatureOutputName, Signature*, std::size_t, const char**)                          \
  F(int, GetSignatureInputTensorByIndex, Signature*, std::size_t, Tensor**)                      \
  F(int, GetSignatureOutputTensorByIndex, Signature*, std::size_t, Tensor**)                     \
  F(int, GetRankedTensorType, Tensor*, TensorType*)                                              \
  F(int, CreateOptions, Options**)                                                               \
  F(void, DestroyOptions, Options*)                                                              \
  F(int, SetOptionsHardwareAccelerators, Options*, int)                                          \
  F(int, CreateOpaqueOptions, const char*, void*, void (*)(void*), OpaqueOptions**)              \
  F(int, AddOpaqueOptions, Options*, OpaqueOptions*)                                             \
  F(int, CreateCompiledModel, Environment*, Model*, Options*, CompiledModel**)                   \
  F(void, DestroyCompiledModel, CompiledModel*)                                                  \
  F(int, CompiledModelIsFullyAccelerated, CompiledModel*, bool*)                                 \
  F(int, CompiledModelResizeInputTensor, CompiledModel*, std::size_t, std::size_t, const int*,   \
    std::size_t)                                                                                 \
  F(int, GetCompiledModelOutputTensorLayouts, CompiledModel*, std::size_t, std::size_t, Layout*, \
    bool)                                                                                        \
  F(int, CreateManagedTensorBuffer, Environment*, int, const TensorType*, std::size_t, Buffer**) \
  F(int, LockTensorBuffer, Buffer*, void**, int)                                                 \
  F(int, UnlockTensorBuffer, Buffer*)                                                            \
  F(void, DestroyTensorBuffer, Buffer*)                                                          \
  F(int, RunCompiledModel, CompiledModel*, std::size_t, std::size_t, Buffer**, std::size_t,      \
    Buffer**)

struct Api {
#define ORTBENCH_DECLARE(result, name, ...) result (*name)(__VA_ARGS__) = nullptr;
  ORTBENCH_LITERT_FUNCTIONS(ORTBENCH_DECLARE)
#undef ORTBENCH_DECLARE
};

template <class Object>
using Handle = std::unique_ptr<Object, void (*)(Object*)>;

}  // namespace ortbench::litert
