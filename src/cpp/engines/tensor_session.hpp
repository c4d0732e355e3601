// The interface for a library whose calls take and give plain tensors in host memory. Such an
// engine implements TensorSession and TensorEngine::load, and gets input sets, feedback and probes
// from here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "engines/engine.hpp"
#include "tensor/recipe.hpp"

namespace ortbench {

// A model's input or output. A dynamic axis has the size -1.
struct TensorPort {
  std::string name;
  ElementType type = ElementType::kUndefined;
  std::vector<std::int64_t> shape;
};

// A named tensor that owns its memory, which is aligned for vector instructions.
class HostTensor : public TensorPort {
 public:
  explicit HostTensor(TensorPort port);

  [[nodiscard]] void* data() const;
  [[nodiscard]] std::size_t byte_count() const { return byte_count_; }

 private:
  std::size_t byte_count_;
  mutable std::vector<char> storage_;
};

class TensorSession {
 public:
  TensorSession() = default;
  TensorSession(const TensorSession&) = delete;
  TensorSession& operator=(const TensorSession&) = delete;
  TensorSession(TensorSession&&) = delete;
  TensorSession& operator=(TensorSession&&) = delete;
  virtual ~TensorSession() = default;

  [[nodiscard]] virtual const std::vector<TensorPort>& inputs() const = 0;
  [[nodiscard]] virtual const std::vector<TensorPort>& outputs() const = 0;

  // Hands over the inputs of the next runs. It is not timed, and the tensors outlive those runs.
  virtual void set_inputs(const std::vector<const HostTensor*>& tensors) = 0;
  // The timed call. It returns the library's status, and does not throw.
  [[nodiscard]] virtual int run() = 0;
  // Called after each run, outside the sample. Throws if the status is an error.
  virtual void finish(int status) = 0;
  // Returns a copy of one of the latest run's outputs.
  [[nodiscard]] virtual HostTensor output(std::size_t index) = 0;
};

class TensorEngine : public Engine {
 public:
  Writer open(const Reader& request) final;
  Programs bind(const Reader& request, std::size_t streams) final;

 protected:
  // Loads the model, and adds the version, the threads and the settings in `used` to the reply.
  virtual std::unique_ptr<TensorSession> load(const Reader& request, Writer& reply) = 0;
  [[nodiscard]] TensorSession& session() const;

 private:
  std::unique_ptr<TensorSession> session_;
};

// Loads an engine's library, or throws an error that names it.
void* load_engine_library(const std::string& path);
void* required_symbol(void* library, const char* name);

// Sets a function pointer to the library's function of this name.
template <class Function>
void find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(required_symbol(library, name));
}

}  // namespace ortbench
