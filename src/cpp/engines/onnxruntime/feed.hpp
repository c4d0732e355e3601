// The ONNX Runtime objects that hold an input's value.
#pragma once

#include <string>
#include <vector>

#include "engines/onnxruntime/runtime.hpp"
#include "tensor/recipe.hpp"

namespace ortbench {

// One input's value. The recipe must outlive it.
class Feed {
 public:
  explicit Feed(const FeedRecipe& recipe);

  // Rewrites the contents. Random contents differ for each value of `round`.
  void refill(std::uint64_t round);
  [[nodiscard]] const std::string& name() const { return recipe_->name; }
  [[nodiscard]] const OrtValue* value() const {
    return container_ ? container_.get() : tensors_.front().get();
  }
  // Transfers ownership of the tensor. The feed cannot be refilled afterwards.
  ort::Handle<OrtValue> release() && { return std::move(tensors_.front()); }

 private:
  const FeedRecipe* recipe_;
  std::vector<ort::Handle<OrtValue>> tensors_;
  ort::Handle<OrtValue> container_;  // a sequence or a map
};

}  // namespace ortbench
