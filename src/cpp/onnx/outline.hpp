// What can be asked of a model's bytes without the onnx package, which is slow to import.
// The results point into those bytes. Each function throws Malformed where it meets damage.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "onnx/wire.hpp"

namespace ortbench::onnx {

using Names = std::vector<std::string_view>;
using Axis = std::variant<std::int64_t, std::string_view>;  // a size, or a name that may be empty

struct Port {
  std::string_view name;
  std::string_view kind;
  std::int64_t element_type = 0;
  std::optional<std::vector<Axis>> shape;
  bool optional = false;
};

struct Node {
  std::string_view op;
  Names inputs;
  Names outputs;
};

using ExternalData = std::map<std::string_view, std::string_view>;

// These three are of the main graph. Its inputs may include weights.
std::vector<Port> inputs_of(Message model);
std::vector<Port> outputs_of(Message model);
Names weight_names(Message model);

// The main graph's nodes, unless there are others in subgraphs or functions.
std::optional<std::vector<Node>> flat_nodes(Message model);

// These two include subgraphs and functions.
Names operators_of(Message model);
std::vector<ExternalData> external_data(Message model);

}  // namespace ortbench::onnx
