#include "onnx/strip.hpp"

#include <algorithm>
#include <array>

#include "onnx/fields.hpp"
#include "onnx/wire.hpp"

namespace ortbench::onnx {
namespace {

enum class Kind : std::uint8_t { kModel, kFunction, kGraph, kNode, kAttribute, kSparse, kTensor };

struct Path {
  Kind outer;
  unsigned number;
  Kind inner;
};

// The fields through which a tensor can be reached.
constexpr std::array<Path, 15> kPathsToTensors{{
    {Kind::kModel, field::model::kGraph, Kind::kGraph},
    {Kind::kModel, field::model::kFunctions, Kind::kFunction},
    {Kind::kFunction, field::function::kNodes, Kind::kNode},
    {Kind::kGraph, field::graph::kNodes, Kind::kNode},
    {Kind::kGraph, field::graph::kWeights, Kind::kTensor},
    {Kind::kGraph, field::graph::kSparseWeights, Kind::kSparse},
    {Kind::kNode, field::node::kAttributes, Kind::kAttribute},
    {Kind::kAttribute, field::attribute::kTensor, Kind::kTensor},
    {Kind::kAttribute, field::attribute::kTensors, Kind::kTensor},
    {Kind::kAttribute, field::attribute::kGraph, Kind::kGraph},
    {Kind::kAttribute, field::attribute::kGraphs, Kind::kGraph},
    {Kind::kAttribute, field::attribute::kSparseTensor, Kind::kSparse},
    {Kind::kAttribute, field::attribute::kSparseTensors, Kind::kSparse},
    {Kind::kSparse, field::sparse_tensor::kValues, Kind::kTensor},
    {Kind::kSparse, field::sparse_tensor::kIndices, Kind::kTensor},
}};

std::optional<Kind> inner_kind(Kind outer, std::uint64_t number) {
  for (const Path& path : kPathsToTensors) {
    if (path.outer == outer && path.number == number) return path.inner;
  }
  return std::nullopt;
}

bool is_tensor_data(std::uint64_t number) {
  using namespace field::tensor;
  constexpr std::array kData{kFloats, kInt32s, kStrings, kInt64s, kRawData, kDoubles, kUint64s};
  return std::find(kData.begin(), kData.end(), number) != kData.end();
}

void append_varint(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) out.push_back(static_cast<char>(value | 0x80U));
  out.push_back(static_cast<char>(value));
}

void append_header(std::string& out, const Header& header) {
  append_varint(out, header.number * 8 + static_cast<std::uint64_t>(header.type));
  if (header.type == WireType::kVarint) append_varint(out, header.integer);
  if (header.type == WireType::kDelimited) append_varint(out, header.length);
}

// Reads forwards through a file, and holds only a small window of it.
class File {
 public:
  explicit File(const ReadAt& read_at) : read_at_(read_at) {}

  [[nodiscard]] std::uint64_t position() const { return position_; }
  void skip(std::uint64_t count) { position_ += count; }

  std::uint8_t byte() {
    const auto first = static_cast<std::uint8_t>(peek().front());
    skip(1);
    return first;
  }

  void copy(std::uint64_t count, std::string& out) {
    while (count > 0) {
      const auto max_bytes = static_cast<std::size_t>(std::min<std::uint64_t>(count, kWindowBytes));
      const std::string_view part = peek().substr(0, max_bytes);
      out += part;
      skip(part.size());
      count -= part.size();
    }
  }

 private:
  static constexpr std::size_t kWindowBytes = 16384;

  // Returns the buffered bytes from the current position on, refilling the window if needed. There
  // is always at least one byte; at end of file it throws Truncated.
  std::string_view peek() {
    if (position_ - window_start_ >= window_.size()) {
      window_start_ = position_;
      window_ = read_at_(position_, kWindowBytes);
      if (window_.empty()) throw Truncated();
    }
    return std::string_view(window_).substr(static_cast<std::size_t>(position_ - window_start_));
  }

  const ReadAt& read_at_;
  std::string window_;
  std::uint64_t window_start_ = 0;
  std::uint64_t position_ = 0;
};

std::string strip(File& file, std::uint64_t end, Kind kind, int depth, std::uint64_t kept_bytes) {
  if (depth > kDeepestNesting) throw Malformed();
  std::string kept;
  while (file.position() < end) {
    Header header = read_header(file);
    if (file.position() > end || header.length > end - file.position()) throw Truncated();
    const bool is_large = header.length > kept_bytes;
    // An unpacked repeated field stores each element as a separate small field, so the size of one
    // field says nothing about the size of the tensor.
    const bool is_element =
        header.type != WireType::kDelimited || header.number == field::tensor::kStrings;
    if (kind == Kind::kTensor && is_tensor_data(header.number) && (is_large || is_element)) {
      file.skip(header.length);
    } else if (const auto inner = is_large ? inner_kind(kind, header.number) : std::nullopt) {
      const std::string content =
          strip(file, file.position() + header.length, *inner, depth + 1, kept_bytes);
      header.length = content.size();
      append_header(kept, header);
      kept += content;
    } else {
      append_header(kept, header);
      file.copy(header.length, kept);
    }
  }
  return kept;
}

}  // namespace

std::string strip_weights(const ReadAt& read_at, std::uint64_t file_size,
                          std::uint64_t kept_bytes) {
  File file(read_at);
  std::string model = strip(file, file_size, Kind::kModel, 0, kept_bytes);
  if (!Message(model).find(field::model::kGraph)) throw Malformed();
  return model;
}

}  // namespace ortbench::onnx
