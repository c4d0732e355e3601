// Shared declarations of the Python extension. Only this folder depends on Python.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace ortbench {

// The bytes of any contiguous Python buffer, without a copy.
class Buffer {
 public:
  explicit Buffer(const nanobind::handle& object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE) != 0) throw nanobind::python_error();
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { PyBuffer_Release(&view_); }

  [[nodiscard]] std::string_view bytes() const {
    return {static_cast<const char*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

inline nanobind::bytes to_python(const std::string& bytes) {
  return nanobind::bytes(bytes.data(), bytes.size());
}

// Adds the worker protocol's reader and writer.
void bind_messages(nanobind::module_& module);

namespace onnx {

// Adds the reader of ONNX files.
void bind(nanobind::module_& module);

}  // namespace onnx
}  // namespace ortbench
