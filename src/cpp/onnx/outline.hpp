// Queries on a serialised model that avoid the onnx package, which is slow to import. The results
// point into the model's bytes. Each function throws Malformed if the bytes that it reads are
// corrupt.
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

// These three cover only the main graph, whose inputs may include weights.
std::vector<Port> inputs_of(Message model);
std::vector<Port> outputs_of(Message model);
Names weight_names(Message model);

// Returns the main graph's nodes, or nullopt if the model has subgraphs or functions.
std::optional<std::vector<Node>> flat_nodes(Message model);

// These two include subgraphs and functions.
Names operators_of(Message model);
std::vector<ExternalData> external_data(Message model);

}  // namespace ortbench::onnx
