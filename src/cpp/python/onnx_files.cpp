// Malformed reaches Python as ValueError, and Truncated from strip_weights as EOFError.
#include "onnx/outline.hpp"
#include "onnx/strip.hpp"
#include "python/bindings.hpp"

namespace nb = nanobind;

namespace ortbench::onnx {
namespace {

// A name need not be valid UTF-8, so invalid bytes are escaped as Python escapes them in paths.
nb::object to_python(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object to_python(const Axis& axis) {
  if (const auto* size = std::get_if<std::int64_t>(&axis)) return nb::int_(*size);
  return to_python(std::get<std::string_view>(axis));
}

nb::object to_python(const ExternalData& entries) {
  nb::dict converted;
  for (const auto& [key, value] : entries) converted[to_python(key)] = to_python(value);
  return converted;
}

nb::object to_python(const Port& port);
nb::object to_python(const Node& node);

template <class Item>
nb::object to_python(const std::vector<Item>& items) {
  nb::list converted;
  for (const Item& item : items) converted.append(to_python(item));
  return nb::tuple(converted);
}

template <class Item>
nb::object to_python(const std::optional<Item>& item) {
  return item ? to_python(*item) : nb::none();
}

nb::object to_python(const Port& port) {
  return nb::make_tuple(to_python(port.name), to_python(port.kind), port.element_type,
                        to_python(port.shape), port.optional);
}

nb::object to_python(const Node& node) {
  return nb::make_tuple(to_python(node.op), to_python(node.inputs), to_python(node.outputs));
}

template <auto Query>
nb::object query_model(const nb::bytes& model) {
  return to_python(Query(Message({model.c_str(), model.size()})));
}

// Python reads the file, so that paths and I/O errors are handled as everywhere else.
nb::bytes strip_file(const nb::object& file, std::uint64_t kept_bytes) {
  constexpr int kFromEnd = 2;
  const auto size = nb::cast<std::uint64_t>(file.attr("seek")(0, kFromEnd));
  const auto read_at = [&](std::uint64_t offset, std::size_t count) {
    file.attr("seek")(offset);
    const auto part = nb::cast<nb::bytes>(file.attr("read")(count));
    return std::string(part.c_str(), part.size());
  };
  try {
    const std::string model = strip_weights(read_at, size, kept_bytes);
    return nb::bytes(model.data(), model.size());
  } catch (const Truncated&) {
    PyErr_SetNone(PyExc_EOFError);
    throw nb::python_error();
  }
}

}  // namespace

void bind(nb::module_& module) {
  module.def("strip_weights", &strip_file);
  module.def("model_inputs", &query_model<inputs_of>);
  module.def("model_outputs", &query_model<outputs_of>);
  module.def("weight_names", &query_model<weight_names>);
  module.def("flat_nodes", &query_model<flat_nodes>);
  module.def("model_operators", &query_model<operators_of>);
  module.def("external_data", &query_model<external_data>);
}

}  // namespace ortbench::onnx
