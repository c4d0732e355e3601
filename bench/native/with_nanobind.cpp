#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include "bare_run.hpp"

NB_MODULE(with_nanobind, module) {
  nanobind::class_<BareRun>(module, "BareRun")
      .def(nanobind::init<std::string, std::string>())
      .def("run", &BareRun::run)
      .def("run_many", &BareRun::run_many);
}
