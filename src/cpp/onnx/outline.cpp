#include "onnx/outline.hpp"

#include <array>
#include <functional>
#include <utility>

#include "onnx/fields.hpp"

namespace ortbench::onnx {
namespace {

constexpr std::int64_t kExternalLocation = 1;

// Returns the main graph's fields with this number. A file may store the graph in several parts,
// which protobuf merges.
std::vector<Message> graph_fields(Message model, unsigned number) {
  std::vector<Message> found;
  for (const Message part : model.repeated(field::model::kGraph)) {
    for (const Message item : part.repeated(number)) found.push_back(item);
  }
  return found;
}

Names texts(Message message, unsigned number) {
  Names found;
  for (const Message item : message.repeated(number)) found.push_back(item.bytes());
  return found;
}

std::string_view kind_of(Message type) {
  constexpr std::array<std::pair<unsigned, std::string_view>, 6> kKinds{{
      {field::type::kTensor, "tensor"},
      {field::type::kSequence, "sequence"},
      {field::type::kMap, "map"},
      {field::type::kOpaque, "opaque"},
      {field::type::kSparseTensor, "sparse_tensor"},
      {field::type::kOptional, "optional"},
  }};
  for (const auto& [number, kind] : kKinds) {
    if (type.find(number)) return kind;
  }
  return "other";
}

std::vector<Axis> axes_of(Message shape) {
  std::vector<Axis> axes;
  for (const Message axis : shape.repeated(field::shape::kAxes)) {
    const std::int64_t size = axis.integer(field::shape::kSize).value_or(-1);
    axes.push_back(size >= 0 ? Axis(size) : Axis(axis.text(field::shape::kName)));
  }
  return axes;
}

Port port_of(Message info) {
  Port port;
  port.name = info.text(field::value_info::kName);
  Message type = info.child(field::value_info::kType);
  if (const auto optional = type.find(field::type::kOptional)) {
    port.optional = true;
    type = optional->child(field::type::kElement);
  }
  port.kind = kind_of(type);
  if (const auto sequence = type.find(field::type::kSequence)) {
    type = sequence->child(field::type::kElement);
  }
  const Message tensor = type.child(field::type::kTensor);
  port.element_type = tensor.integer(field::type::kElement).value_or(0);
  if (const auto shape = tensor.find(field::type::kShape)) port.shape = axes_of(*shape);
  return port;
}

std::vector<Port> ports_of(Message model, unsigned number) {
  std::vector<Port> ports;
  for (const Message info : graph_fields(model, number)) ports.push_back(port_of(info));
  return ports;
}

// Visits the nodes, the weights and the tensor attributes, including those in subgraphs and
// functions. A model's hash covers its external data files in this order.
struct Walk {
  std::function<void(Message)> on_node;
  std::function<void(Message)> on_tensor;

  void model(Message message) const {
    for (const Message part : message.repeated(field::model::kGraph)) graph(part, 0);
    for (const Message function : message.repeated(field::model::kFunctions)) {
      for (const Message each : function.repeated(field::function::kNodes)) node(each, 0);
    }
  }

  void graph(Message message, int depth) const {
    if (depth > kDeepestNesting) throw Malformed();
    for (const Message tensor : message.repeated(field::graph::kWeights)) on_tensor(tensor);
    for (const Message each : message.repeated(field::graph::kNodes)) node(each, depth);
  }

  void node(Message message, int depth) const {
    on_node(message);
    for (const Message attribute : message.repeated(field::node::kAttributes)) {
      attribute.for_each([&](const Header& header, Message content) {
        if (header.type != WireType::kDelimited) return;
        if (header.number == field::attribute::kTensor) on_tensor(content);
        if (header.number == field::attribute::kGraph) graph(content, depth + 1);
      });
    }
  }
};

void ignore(Message /*message*/) {}

}  // namespace

std::vector<Port> inputs_of(Message model) { return ports_of(model, field::graph::kInputs); }

std::vector<Port> outputs_of(Message model) { return ports_of(model, field::graph::kOutputs); }

Names weight_names(Message model) {
  Names names;
  for (const Message tensor : graph_fields(model, field::graph::kWeights)) {
    names.push_back(tensor.text(field::tensor::kName));
  }
  return names;
}

std::optional<std::vector<Node>> flat_nodes(Message model) {
  if (model.find(field::model::kFunctions)) return std::nullopt;
  std::vector<Node> nodes;
  for (const Message node : graph_fields(model, field::graph::kNodes)) {
    for (const Message attribute : node.repeated(field::node::kAttributes)) {
      if (attribute.find(field::attribute::kGraph)) return std::nullopt;
    }
    nodes.push_back({node.text(field::node::kOperator), texts(node, field::node::kInputs),
                     texts(node, field::node::kOutputs)});
  }
  return nodes;
}

Names operators_of(Message model) {
  Names found;
  const auto collect = [&](Message node) { found.push_back(node.text(field::node::kOperator)); };
  Walk{collect, ignore}.model(model);
  return found;
}

std::vector<ExternalData> external_data(Message model) {
  std::vector<ExternalData> found;
  const auto collect = [&](Message tensor) {
    if (tensor.integer(field::tensor::kDataLocation) != kExternalLocation) return;
    ExternalData& entries = found.emplace_back();
    for (const Message entry : tensor.repeated(field::tensor::kExternalData)) {
      entries[entry.text(field::entry::kKey)] = entry.text(field::entry::kValue);
    }
  };
  Walk{ignore, collect}.model(model);
  return found;
}

}  // namespace ortbench::onnx
