#include "engines/litert/engine.hpp"

#include <algorithm>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <utility>

#include "engines/litert/api.hpp"
#include "engines/tensor_session.hpp"
#include "platform/failure.hpp"
#include "platform/platform.hpp"

namespace ortbench::litert {
namespace {

constexpr int kHostMemory = 1;
constexpr std::size_t kOverreadBytes = 64;  // XNNPACK's kernels may read past a tensor's end
constexpr std::int64_t kMaxThreads = 4096;

constexpr std::array<std::pair<int, ElementType>, 12> kTypes{{{1, ElementType::kFloat32},
                                                              {2, ElementType::kInt32},
                                                              {3, ElementType::kUint8},
                                                              {4, ElementType::kInt64},
                                                              {6, ElementType::kBool},
                                                              {7, ElementType::kInt16},
                                                              {9, ElementType::kInt8},
                                                              {10, ElementType::kFloat16},
                                                              {11, ElementType::kFloat64},
                                                              {13, ElementType::kUint64},
                                                              {16, ElementType::kUint32},
                                                              {17, ElementType::kUint16}}};

// It outlives the engine's members, since a session calls it while it is destroyed.
Api functions;

// LiteRT gives only a number. It writes the cause to the log, where the parent reads it.
void check(int status, const char* doing) {
  if (status != 0) {
    throw Failure(Cause::kEngine, std::string("LiteRT failed to ") + doing + ", with status " +
                                      std::to_string(status));
  }
}

std::vector<std::int64_t> shape_of(const Layout& layout) {
  const std::size_t rank = std::min<std::size_t>(layout.rank_and_flags & kRankMask, kMaxRank);
  return {layout.sizes.data(), layout.sizes.data() + rank};
}

TensorType type_of(const TensorPort& port) {
  const auto* found = std::find_if(kTypes.data(), kTypes.data() + kTypes.size(),
                                   [&](const auto& each) { return each.second == port.type; });
  TensorType type{found->first, {static_cast<std::uint32_t>(port.shape.size()), {}, {}}};
  for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
    type.layout.sizes.at(axis) = static_cast<std::int32_t>(port.shape[axis]);
  }
  return type;
}

template <class Count, class Name, class ByIndex>
std::vector<TensorPort> ports_of(Signature* signature, Count count_of, Name name_of,
                                 ByIndex by_index) {
  std::size_t count = 0;
  check(count_of(signature, &count), "describe the model");
  std::vector<TensorPort> found;
  for (std::size_t index = 0; index < count; ++index) {
    const char* name = nullptr;
    Tensor* tensor = nullptr;
    TensorType type{};
    check(name_of(signature, index, &name), "describe the model");
    check(by_index(signature, index, &tensor), "describe the model");
    check(functions.GetRankedTensorType(tensor, &type), "find a tensor's rank");
    TensorPort& port = found.emplace_back(TensorPort{name, {}, shape_of(type.layout)});
    for (const auto& [theirs, ours] : kTypes) {
      if (theirs == type.element_type) port.type = ours;
    }
    if (port.type == ElementType::kUndefined) {
      throw Failure(Cause::kEngine, "'" + port.name + "' is not a tensor of ordinary numbers");
    }
  }
  return found;
}

// The buffers of all inputs or of all outputs, with their current shapes.
class Buffers {
 public:
  void allocate(Environment* environment, std::vector<TensorPort> ports);
  void write(std::size_t index, const HostTensor& tensor) const;
  [[nodiscard]] HostTensor read(std::size_t index) const;
  [[nodiscard]] const std::vector<TensorPort>& ports() const { return ports_; }
  [[nodiscard]] Buffer** data() { return pointers_.data(); }

 private:
  std::vector<TensorPort> ports_;
  std::vector<Handle<Buffer>> owners_;
  std::vector<Buffer*> pointers_;
};

void Buffers::allocate(Environment* environment, std::vector<TensorPort> ports) {
  ports_.clear();
  owners_.clear();
  pointers_.clear();
  for (const TensorPort& port : ports) {
    const TensorType type = type_of(port);
    const std::size_t size = byte_size(port.type, element_count(port.shape)) + kOverreadBytes;
    Buffer* buffer = nullptr;
    check(functions.CreateManagedTensorBuffer(environment, kHostMemory, &type, size, &buffer),
          "allocate a tensor");
    owners_.emplace_back(buffer, functions.DestroyTensorBuffer);
    pointers_.push_back(buffer);
  }
  ports_ = std::move(ports);
}

void Buffers::write(std::size_t index, const HostTensor& tensor) const {
  void* data = nullptr;
  check(functions.LockTensorBuffer(pointers_.at(index), &data, kLockToWrite), "write an input");
  std::memcpy(data, tensor.data(), tensor.byte_count());
  check(functions.UnlockTensorBuffer(pointers_[index]), "write an input");
}

HostTensor Buffers::read(std::size_t index) const {
  HostTensor tensor(ports_.at(index));
  void* data = nullptr;
  check(functions.LockTensorBuffer(pointers_[index], &data, kLockToRead), "read an output");
  std::memcpy(tensor.data(), data, tensor.byte_count());
  check(functions.UnlockTensorBuffer(pointers_[index]), "read an output");
  return tensor;
}

class Session final : public TensorSession {
 public:
  Session(Environment* environment, const Reader& request, Writer& reply);

  [[nodiscard]] const std::vector<TensorPort>& inputs() const override { return inputs_; }
  [[nodiscard]] const std::vector<TensorPort>& outputs() const override { return outputs_; }
  void set_inputs(const std::vector<const HostTensor*>& tensors) override;
  [[nodiscard]] int run() override;
  void finish(int status) override;
  [[nodiscard]] HostTensor output(std::size_t index) override { return results_.read(index); }

 private:
  void compile(std::int64_t threads);
  void resize();

  Environment* environment_;
  std::string cpu_options_;  // LiteRT refers to this text
  Handle<Model> model_{nullptr, functions.DestroyModel};
  Handle<Options> options_{nullptr, functions.DestroyOptions};
  Buffers arguments_;
  Buffers results_;
  Handle<CompiledModel> compiled_{nullptr, functions.DestroyCompiledModel};
  std::vector<TensorPort> inputs_;
  std::vector<TensorPort> outputs_;
  bool needs_resize_ = true;
  std::exception_ptr resize_error_;
};

Session::Session(Environment* environment, const Reader& request, Writer& reply)
    : environment_(environment) {
  Model* model = nullptr;
  check(functions.CreateModelFromFile(environment, request.text("model").c_str(), &model),
        "read the file");
  model_.reset(model);
  std::size_t signatures = 0;
  Signature* signature = nullptr;
  const char* key = nullptr;
  check(functions.GetNumModelSignatures(model, &signatures), "describe the model");
  check(functions.GetModelSignature(model, 0, &signature), "describe the model");
  check(functions.GetSignatureKey(signature, &key), "describe the model");
  if (signatures > 1) {
    throw Failure(Cause::kSetup, "it has " + std::to_string(signatures) +
                                     " signatures; convert the one to time into a file of its own");
  }
  inputs_ = ports_of(signature, functions.GetNumSignatureInputs, functions.GetSignatureInputName,
                     functions.GetSignatureInputTensorByIndex);
  outputs_ = ports_of(signature, functions.GetNumSignatureOutputs, functions.GetSignatureOutputName,
                      functions.GetSignatureOutputTensorByIndex);
  // LiteRT ignores an option that it does not know, so the threads are counted.
  const std::int64_t threads_before = platform::thread_count();
  compile(request.integer("threads", 1, kMaxThreads));
  reply.integer("threads", 1 + platform::thread_count() - threads_before);
  // Preparing the operators is part of a load. With dynamic inputs it may fail until they have
  // their real shapes, so the first run reports any error.
  std::vector<Layout> layouts(outputs_.size());
  functions.GetCompiledModelOutputTensorLayouts(compiled_.get(), 0, layouts.size(), layouts.data(),
                                                true);
  bool is_whole = false;
  check(functions.CompiledModelIsFullyAccelerated(compiled_.get(), &is_whole),
        "describe the model");
  const char* kernels = is_whole ? "XNNPACK" : "XNNPACK, and built-in ones for some nodes";
  reply.message("used", Writer().bytes("key", "kernels").bytes("value", kernels));
}

void Session::compile(std::int64_t threads) {
  Options* options = nullptr;
  check(functions.CreateOptions(&options), "set its options");
  options_.reset(options);
  check(functions.SetOptionsHardwareAccelerators(options, kCpuAccelerator), "set its options");
  cpu_options_ = "num_threads = " + std::to_string(threads) + "\n";
  OpaqueOptions* opaque = nullptr;
  check(functions.CreateOpaqueOptions(
            "cpu_options", cpu_options_.data(), [](void*) {}, &opaque),
        "set its options");
  check(functions.AddOpaqueOptions(options, opaque), "set its options");
  CompiledModel* compiled = nullptr;
  check(functions.CreateCompiledModel(environment_, model_.get(), options, &compiled),
        "compile the model");
  compiled_.reset(compiled);
}

void Session::set_inputs(const std::vector<const HostTensor*>& tensors) {
  std::vector<const HostTensor*> ordered;
  std::vector<TensorPort> ports;
  bool has_new_shape = arguments_.ports().size() != inputs_.size();
  for (const TensorPort& input : inputs_) {
    const auto found = std::find_if(tensors.begin(), tensors.end(), [&](const HostTensor* each) {
      return each->name == input.name;
    });
    const auto fits = [](std::int64_t declared, std::int64_t size) {
      return declared < 0 || declared == size;
    };
    if (found == tensors.end() || (*found)->type != input.type ||
        !std::equal(input.shape.begin(), input.shape.end(), (*found)->shape.begin(),
                    (*found)->shape.end(), fits)) {
      throw Failure(Cause::kEngine, "input '" + input.name + "' has another type or shape");
    }
    has_new_shape = has_new_shape || arguments_.ports()[ports.size()].shape != (*found)->shape;
    ordered.push_back(*found);
    ports.push_back({input.name, input.type, (*found)->shape});
  }
  if (has_new_shape) {
    arguments_.allocate(environment_, std::move(ports));
    needs_resize_ = true;
  }
  for (std::size_t index = 0; index < ordered.size(); ++index) {
    arguments_.write(index, *ordered[index]);
  }
}

void Session::resize() {
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    const std::vector<std::int64_t>& shape = arguments_.ports()[index].shape;
    if (shape == inputs_[index].shape) continue;  // LiteRT resizes only a dynamic input
    const TensorType type = type_of(arguments_.ports()[index]);
    check(functions.CompiledModelResizeInputTensor(compiled_.get(), 0, index,
                                                   type.layout.sizes.data(), shape.size()),
          "resize an input");
  }
  std::vector<Layout> layouts(outputs_.size());
  check(functions.GetCompiledModelOutputTensorLayouts(compiled_.get(), 0, layouts.size(),
                                                      layouts.data(), true),
        "prepare the model's operators");
  std::vector<TensorPort> ports = outputs_;
  for (std::size_t index = 0; index < ports.size(); ++index) {
    ports[index].shape = shape_of(layouts[index]);
  }
  results_.allocate(environment_, std::move(ports));
  needs_resize_ = false;
}

int Session::run() {
  // Planning for a new shape is part of a run, as it is in the other engines.
  if (needs_resize_) {
    try {
      resize();
    } catch (...) {
      resize_error_ = std::current_exception();
      return 1;
    }
  }
  return functions.RunCompiledModel(compiled_.get(), 0, inputs_.size(), arguments_.data(),
                                    outputs_.size(), results_.data());
}

void Session::finish(int status) {
  if (resize_error_) std::rethrow_exception(std::exchange(resize_error_, nullptr));
  check(status, "run the model");
}

class LiteRt final : public TensorEngine {
 public:
  Writer preload(const Reader& request) override;

 private:
  std::unique_ptr<TensorSession> load(const Reader& request, Writer& reply) override;

  Environment* environment_ = nullptr;  // it lasts as long as the process, like the library
};

Writer LiteRt::preload(const Reader& request) {
  void* library = load_engine_library(request.text("library"));
#define ORTBENCH_FIND(result, name, ...) find_function(library, "LiteRt" #name, functions.name);
  ORTBENCH_LITERT_FUNCTIONS(ORTBENCH_FIND)
#undef ORTBENCH_FIND
  check(functions.CreateEnvironment(0, nullptr, &environment_), "start");
  return {};
}

std::unique_ptr<TensorSession> LiteRt::load(const Reader& request, Writer& reply) {
  if (environment_ == nullptr) throw std::logic_error("the library is not loaded");
  reply.bytes("version", request.bytes("version"));  // the library does not know its release
  return std::make_unique<Session>(environment_, request, reply);
}

}  // namespace

std::unique_ptr<Engine> make_engine() { return std::make_unique<LiteRt>(); }

}  // namespace ortbench::litert
