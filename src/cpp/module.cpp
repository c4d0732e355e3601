// The Python extension: the only file that knows of Python.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>
#include <utility>

#include "loop/timed_loop.hpp"
#include "tensor/fill.hpp"
#include "tensor/random.hpp"
#include "worker/worker.hpp"

namespace nb = nanobind;
using namespace nb::literals;
using namespace ortbench;

namespace {

using Bytes = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using ConstBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void check_size(ElementType type, std::size_t count, std::size_t bytes) {
  if (byte_size(type, count) != bytes) throw std::invalid_argument("the buffer has the wrong size");
}

void fill_buffer(const Bytes& buffer, int type, std::size_t count, const Range& range,
                 std::uint64_t seed, bool scalar) {
  check_size(element_type(type), count, buffer.size());
  const nb::gil_scoped_release unlocked;
  fill(element_type(type), buffer.data(), count, range, seed,
       scalar ? FillPath::kScalar : FillPath::kFastest);
}

std::size_t count_non_finite_in(const ConstBytes& buffer, int type, std::size_t count) {
  check_size(element_type(type), count, buffer.size());
  return count_non_finite(element_type(type), buffer.data(), count);
}

// A worker whose runs Python can call one at a time.
struct SteppedWorker {
  Worker worker;
  ort::Status status = nullptr;

  // One turn of the timed loop, for a harness that keeps its own account of CPU time.
  std::int64_t time_one_run() {
    struct WallClock : SystemClock {
      static std::int64_t cpu() { return 0; }
    };
    std::int64_t sample = 0;
    run_block<WallClock>(worker.caller(), {}, {&sample});
    return sample;
  }
};

}  // namespace

NB_MODULE(_core, module) {
  nb::class_<Range>(module, "Range")
      .def(nb::init<double, double, std::int64_t, std::int64_t>(), "low"_a = 0.0, "high"_a = 0.0,
           "first"_a = 0, "last"_a = 0);
  module.def("fill", &fill_buffer, "buffer"_a.noconvert(), "type"_a, "count"_a, "range"_a, "seed"_a,
             "scalar"_a = false);
  module.def("random_words", &random_words);
  module.def("derive_seed", &random64);
  module.def("count_non_finite", &count_non_finite_in);
  module.def("peak_memory_bytes", &platform::peak_memory_bytes);
  module.def("thread_count", &platform::thread_count);
  module.def("pin_to_cores", &platform::pin_to_cores);

  module.def("serve_native", [] {
    const nb::gil_scoped_release unlocked;
    Worker worker;
    return serve([&worker](std::string_view request) { return worker.handle(request); });
  });
  module.def("serve", [](const nb::callable& handle) {
    return serve([&handle](std::string_view request) {
      const auto reply = nb::cast<nb::bytes>(handle(nb::bytes(request.data(), request.size())));
      return std::string(reply.c_str(), reply.size());
    });
  });

  nb::class_<SteppedWorker>(module, "SteppedWorker")
      .def(nb::init<>())
      .def("handle",
           [](SteppedWorker& self, const nb::bytes& request) {
             const std::string reply = self.worker.handle({request.c_str(), request.size()});
             return nb::bytes(reply.data(), reply.size());
           })
      .def("continue_from",
           [](SteppedWorker& self, std::size_t set) { self.worker.caller().continue_from(set); })
      .def("time_one_run", &SteppedWorker::time_one_run)
      .def("prepare", [](SteppedWorker& self) { self.worker.caller().prepare(); })
      .def("run", [](SteppedWorker& self) { self.status = self.worker.caller().run(); })
      .def("finish", [](SteppedWorker& self) {
        self.worker.caller().finish(std::exchange(self.status, nullptr));
      });
}
