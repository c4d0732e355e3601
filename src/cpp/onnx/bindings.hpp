#pragma once

#include <nanobind/nanobind.h>

namespace ortbench::onnx {

// Adds the reader of ONNX files to the Python extension.
void bind(nanobind::module_& module);

}  // namespace ortbench::onnx
