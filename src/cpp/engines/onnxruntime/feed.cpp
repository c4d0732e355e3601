#include "engines/onnxruntime/feed.hpp"

#include <cstring>
#include <stdexcept>

#include "tensor/random.hpp"

namespace ortbench {
namespace {

using ort::api;

void write_strings(OrtValue* tensor, const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  ort::check(api().FillStringTensor(tensor, pointers.data(), pointers.size()));
}

void write_contents(OrtValue* tensor, const TensorRecipe& recipe, std::uint64_t round) {
  const std::size_t count = element_count(recipe.shape);
  if (count == 0) return;
  const std::uint64_t seed = round == 0 ? recipe.seed : random64(recipe.seed, round);
  if (recipe.type == ElementType::kString) {
    write_strings(tensor, recipe.range ? random_words(count, *recipe.range, seed) : recipe.strings);
    return;
  }
  void* data = ort::get<void*>(api().GetTensorMutableData, tensor);
  if (recipe.range) {
    fill(recipe.type, data, count, *recipe.range, seed);
  } else {
    std::memcpy(data, recipe.bytes.data(), recipe.bytes.size());
  }
}

ort::Handle<OrtValue> allocate(const TensorRecipe& recipe) {
  const std::size_t count = element_count(recipe.shape);
  const std::size_t bytes = byte_size(recipe.type, count);
  const bool complete = recipe.type == ElementType::kString ? recipe.strings.size() == count
                                                            : recipe.bytes.size() == bytes;
  if (!recipe.range && !complete) {
    throw std::invalid_argument("a tensor's contents do not match its shape");
  }
  return ort::create<OrtValue>(api().CreateTensorAsOrtValue, ort::default_allocator(),
                               recipe.shape.data(), recipe.shape.size(), recipe.type);
}

}  // namespace

Feed::Feed(const FeedRecipe& recipe) : recipe_(&recipe) {
  const std::size_t count = recipe.tensors.size();
  if (count == 0 || (!recipe.sequence && count != (recipe.map ? 2 : 1))) {
    throw std::invalid_argument("input '" + recipe.name + "' needs one tensor, or a sequence " +
                                "of at least one: the C API cannot make an empty sequence");
  }
  try {
    for (const TensorRecipe& tensor : recipe.tensors) tensors_.push_back(allocate(tensor));
    refill(0);
  } catch (const std::exception& error) {
    throw std::runtime_error("cannot make input '" + recipe.name + "': " + error.what());
  }
}

void Feed::refill(std::uint64_t round) {
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    write_contents(tensors_[i].get(), recipe_->tensors[i], round);
  }
  if (!recipe_->sequence && !recipe_->map) return;
  // A sequence or a map may hold copies of its tensors, so it has to be recreated.
  std::vector<const OrtValue*> items;
  items.reserve(tensors_.size());
  for (const auto& tensor : tensors_) items.push_back(tensor.get());
  const ort::ValueKind kind = recipe_->map ? ort::ValueKind::kMap : ort::ValueKind::kSequence;
  container_ = ort::create<OrtValue>(api().CreateValue, items.data(), items.size(), kind);
}

}  // namespace ortbench
