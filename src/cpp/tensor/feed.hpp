// Input values: what to make, and the ONNX Runtime objects made from it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ort/runtime.hpp"
#include "tensor/fill.hpp"

namespace ortbench {

struct TensorRecipe {
  ElementType type = ElementType::kUndefined;
  std::vector<std::int64_t> shape;
  // With a range the contents are random; without, they are `bytes` or `strings`.
  std::optional<Range> range;
  std::uint64_t seed = 0;
  std::string bytes;
  std::vector<std::string> strings;
};

struct FeedRecipe {
  std::string name;
  bool sequence = false;
  bool map = false;  // its two tensors are the keys and the values
  std::vector<TensorRecipe> tensors;
};

// One input's value. The recipe must outlive it.
class Feed {
 public:
  explicit Feed(const FeedRecipe& recipe);

  // Writes the contents again; random ones differ with each round.
  void refill(std::uint64_t round);
  [[nodiscard]] const std::string& name() const { return recipe_->name; }
  [[nodiscard]] const OrtValue* value() const {
    return container_ ? container_.get() : tensors_.front().get();
  }
  // Hands over a tensor that is not to be refilled.
  ort::Handle<OrtValue> release() && { return std::move(tensors_.front()); }

 private:
  const FeedRecipe* recipe_;
  std::vector<ort::Handle<OrtValue>> tensors_;
  ort::Handle<OrtValue> container_;  // a sequence or a map
};

}  // namespace ortbench
