// Feeds the ONNX reader truncated, mutated and random bytes. It may throw only Malformed.
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "onnx/outline.hpp"
#include "onnx/strip.hpp"

namespace {

using namespace ortbench::onnx;

std::string varint(std::uint64_t value) {
  if (value < 0x80) return {static_cast<char>(value)};
  return static_cast<char>(value | 0x80) + varint(value >> 7);
}

std::string integer(unsigned number, std::uint64_t value) {
  return varint(number * 8) + varint(value);
}

std::string field(unsigned number, const std::string& content) {
  return varint(number * 8 + 2) + varint(content.size()) + content;
}

// Returns a model with a weight, external data, a subgraph, and an optional sequence as an input.
std::string sample_model() {
  const std::string weight = field(8, "w") + field(9, std::string(40, 'x')) + integer(7, 300);
  const std::string external = field(13, field(1, "location") + field(2, "f")) + integer(14, 1);
  const std::string shape = field(1, integer(1, 2)) + field(1, field(2, "n"));
  const std::string tensor = field(1, integer(1, 1) + field(2, shape));
  const std::string port = field(1, "x") + field(2, field(9, field(1, field(4, field(1, tensor)))));
  const std::string leaf = field(1, "x") + field(2, "y") + field(4, "Neg");
  const std::string branch = field(4, "If") + field(5, field(6, field(1, leaf) + field(5, weight)));
  const std::string graph =
      field(1, leaf) + field(1, branch) + field(5, external) + field(11, port) + field(12, port);
  return integer(1, 8) + field(7, graph);
}

template <class Action>
bool accepts(Action action) {
  try {
    action();
  } catch (const Malformed&) {
    return false;
  }
  return true;
}

// Returns whether every part of the reader accepted the bytes.
bool read(const std::string& bytes) {
  // The copy has no spare capacity, so the sanitizer sees a read of even one byte too many.
  const std::vector<char> exact(bytes.begin(), bytes.end());
  const Message model({exact.data(), exact.size()});
  const auto in_short_reads = [&](std::uint64_t offset, std::size_t /*count*/) {
    return bytes.substr(offset, 7);
  };
  bool accepted = accepts([&] { strip_weights(in_short_reads, bytes.size(), 8); });
  accepted &= accepts([&] { inputs_of(model); });
  accepted &= accepts([&] { outputs_of(model); });
  accepted &= accepts([&] { weight_names(model); });
  accepted &= accepts([&] { flat_nodes(model); });
  accepted &= accepts([&] { operators_of(model); });
  accepted &= accepts([&] { external_data(model); });
  return accepted;
}

}  // namespace

int main() {
  const std::string model = sample_model();
  for (std::size_t size = 0; size <= model.size(); ++size) {
    if (read(model.substr(0, size)) != (size == model.size())) {
      std::cerr << "the first " << size << " bytes were misjudged\n";
      return 1;
    }
  }
  std::mt19937 random(1);
  for (int round = 0; round < 10'000; ++round) {
    std::string mutated = model;
    for (int change = 0; change <= round % 4; ++change) {
      mutated[random() % mutated.size()] = static_cast<char>(random());
    }
    read(mutated);
    read(mutated.insert(random() % mutated.size(), varint(~std::uint64_t{0} >> (round % 64))));
    std::string noise(random() % 32, '\0');
    for (char& byte : noise) byte = static_cast<char>(random());
    read(field(7, noise));
  }
}
