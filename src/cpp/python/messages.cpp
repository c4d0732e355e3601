// Python reads and writes the worker protocol with the same code as a worker.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/bindings.hpp"
#include "runner/message.hpp"

namespace nb = nanobind;

namespace ortbench {
namespace {

// A file name that is not valid UTF-8 must round-trip unchanged.
constexpr const char* kUtf8ErrorHandler = "surrogateescape";

nb::object steal_or_throw(PyObject* new_reference) {
  if (new_reference == nullptr) throw nb::python_error();
  return nb::steal(new_reference);
}

Writer write_fields(const nb::dict& fields);

void write_value(Writer& writer, std::string_view key, const nb::handle& value) {
  if (nb::isinstance<nb::dict>(value)) {
    writer.message(key, write_fields(nb::borrow<nb::dict>(value)));
  } else if (nb::isinstance<nb::float_>(value)) {
    writer.real(key, nb::cast<double>(value));
  } else if (nb::isinstance<nb::int_>(value)) {
    // A uint64 is sent as its bit pattern.
    writer.integer(key, static_cast<std::int64_t>(PyLong_AsUnsignedLongLongMask(value.ptr())));
  } else if (nb::isinstance<nb::tuple>(value)) {
    const auto numbers = nb::cast<std::vector<std::int64_t>>(value);
    writer.integers(key, numbers.data(), numbers.size());
  } else if (nb::isinstance<nb::bytes>(value)) {
    writer.bytes(key, Buffer(value).bytes());
  } else {
    const nb::object text = steal_or_throw(PyOS_FSPath(value.ptr()));
    writer.bytes(key, Buffer(text.attr("encode")("utf-8", kUtf8ErrorHandler)).bytes());
  }
}

Writer write_fields(const nb::dict& fields) {
  Writer writer;
  for (const auto& [name, values] : fields) {
    const auto key = nb::cast<std::string_view>(name);
    if (!nb::isinstance<nb::list>(values)) {
      write_value(writer, key, values);
      continue;
    }
    for (const nb::handle value : values) write_value(writer, key, value);
  }
  return writer;
}

// A received message. Fields are returned as views of its content, so that samples and tensors are
// not copied.
class Message {
 public:
  explicit Message(const nb::handle& content)
      : content_(steal_or_throw(PyMemoryView_FromObject(content.ptr()))),
        bytes_(Buffer(content_).bytes()),
        reader_(bytes_) {}

  [[nodiscard]] const Reader& reader() const { return reader_; }
  [[nodiscard]] nb::object content() const { return content_; }

  [[nodiscard]] nb::object view(std::string_view field) const {
    const auto start = static_cast<std::size_t>(field.data() - bytes_.data());
    return content_[nb::slice(static_cast<Py_ssize_t>(start),
                              static_cast<Py_ssize_t>(start + field.size()))];
  }

  template <class Convert>
  [[nodiscard]] nb::list each(std::string_view key, const Convert& convert) const {
    nb::list found;
    for (const std::string_view field : reader_.all(key)) found.append(convert(field));
    return found;
  }

 private:
  nb::object content_;
  std::string_view bytes_;
  Reader reader_;
};

nb::object decoded(std::string_view text) {
  const auto size = static_cast<Py_ssize_t>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed too
  return steal_or_throw(PyUnicode_DecodeUTF8(text.data(), size, kUtf8ErrorHandler));
}

}  // namespace

void bind_messages(nb::module_& module) {
  using Key = std::string_view;
  module.def("encode",
             [](const nb::dict& fields) { return to_python(write_fields(fields).buffer()); });
  nb::class_<Message>(module, "Message")
      .def(nb::init<const nb::handle&>())
      .def_prop_ro("content", &Message::content)
      .def("__contains__", [](const Message& self, Key key) { return self.reader().has(key); })
      .def("integer", [](const Message& self, Key key) { return self.reader().integer(key); })
      .def("integers", [](const Message& self,
                          Key key) { return nb::tuple(nb::cast(self.reader().integers(key))); })
      .def("real", [](const Message& self, Key key) { return self.reader().real(key); })
      .def("text", [](const Message& self, Key key) { return decoded(self.reader().bytes(key)); })
      .def("texts", [](const Message& self, Key key) { return self.each(key, decoded); })
      .def("view", [](const Message& self, Key key) { return self.view(self.reader().bytes(key)); })
      .def("all",
           [](const Message& self, Key key) {
             return self.each(key, [&](std::string_view field) { return self.view(field); });
           })
      .def("messages", [](const Message& self, Key key) {
        return self.each(key, [&](std::string_view field) { return Message(self.view(field)); });
      });
}

}  // namespace ortbench
