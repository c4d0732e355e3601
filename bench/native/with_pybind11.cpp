#include <pybind11/pybind11.h>

#include "bare_run.hpp"

PYBIND11_MODULE(with_pybind11, module) {
  pybind11::class_<BareRun>(module, "BareRun")
      .def(pybind11::init<std::string, std::string>())
      .def("run", &BareRun::run)
      .def("run_many", &BareRun::run_many);
}
