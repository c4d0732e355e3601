#include "engines/onnxruntime/token_inputs.hpp"

#include <algorithm>
#include <stdexcept>

namespace ortbench {
namespace {

using Role = TokenInput::Role;

template <class Element>
void write(Role role, const Window& window, void* data, std::size_t size) {
  auto* elements = static_cast<Element*>(data);
  const auto fill = [&](std::int64_t value) {
    std::fill_n(elements, size, static_cast<Element>(value));
  };
  const auto count = static_cast<std::size_t>(window.count);
  const auto past = static_cast<std::size_t>(window.past);
  switch (role) {
    case Role::kOnes: fill(1); break;
    case Role::kZeros: fill(0); break;
    case Role::kPast: fill(window.past); break;
    case Role::kTotal: fill(window.past + window.count); break;
    case Role::kLastPosition: fill(window.past + window.count - 1); break;
    case Role::kPositions:
      for (std::size_t i = 0; i < size; ++i) elements[i] = static_cast<Element>(past + (i % count));
      break;
    case Role::kIds:
      for (std::size_t i = 0; i < size; ++i) {
        elements[i] = static_cast<Element>(window.sequences->at(i / count).at(past + (i % count)));
      }
      break;
  }
}

}  // namespace

Role TokenInput::role_named(const std::string& name) {
  if (name == "ids") return Role::kIds;
  if (name == "mask") return Role::kOnes;
  if (name == "types") return Role::kZeros;
  if (name == "positions" || name == "cache_position") return Role::kPositions;
  if (name == "past_length") return Role::kPast;
  if (name == "total_length") return Role::kTotal;
  if (name == "last_position") return Role::kLastPosition;
  throw std::invalid_argument("there is no input role '" + name + "'");
}

ort::Handle<OrtValue> TokenInput::make(const Window& window) const {
  std::vector<std::int64_t> sizes = shape;
  std::replace(sizes.begin(), sizes.end(), kCount, window.count);
  std::replace(sizes.begin(), sizes.end(), kTotal, window.past + window.count);
  const std::size_t size = element_count(sizes);
  auto value = ort::create<OrtValue>(ort::api().CreateTensorAsOrtValue, ort::default_allocator(),
                                     sizes.data(), sizes.size(), type);
  void* data = ort::get<void*>(ort::api().GetTensorMutableData, value.get());
  switch (type) {
    case ElementType::kInt64: write<std::int64_t>(role, window, data, size); break;
    case ElementType::kInt32: write<std::int32_t>(role, window, data, size); break;
    case ElementType::kFloat32: write<float>(role, window, data, size); break;
    case ElementType::kBool:
    case ElementType::kUint8: write<std::uint8_t>(role, window, data, size); break;
    default: throw std::invalid_argument("token inputs cannot have this element type");
  }
  return value;
}

}  // namespace ortbench
