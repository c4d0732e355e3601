// The Python extension.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <stdexcept>
#include <utility>

#include "measure/distribution.hpp"
#include "measure/reference.hpp"
#include "measure/timed_loop.hpp"
#include "python/bindings.hpp"
#include "runner/layout.hpp"
#include "runner/piped_turn.hpp"
#include "runner/worker.hpp"
#include "tensor/fill.hpp"
#include "tensor/random.hpp"

#ifndef _WIN32
#include <poll.h>
#endif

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

// supervise_calls and supervise_pipes append to `blocks` instead of returning them, so that Ctrl-C
// does not lose the finished blocks.
nb::bytes supervise_calls(const nb::bytes& request, const nb::callable& take_turn,
                          nb::list& blocks) {
  const auto in_python = [&](const Turn& turn, std::string& reply) {
    const auto answer = nb::cast<nb::bytes>(
        take_turn(turn.worker, to_python(turn.request), turn.patience_ns, turn.suspends));
    reply.assign(answer.c_str(), answer.size());
    return Outcome::kAnswered;
  };
  const auto keep = [&](const std::string& block) { blocks.append(to_python(block)); };
  return to_python(supervise(Reader({request.c_str(), request.size()}), in_python, keep).buffer());
}

using Pipes = std::map<std::int64_t, std::tuple<int, int, int>>;  // a pid and two descriptors

#ifdef _WIN32
nb::bytes supervise_pipes(const nb::bytes& /*request*/, const Pipes& /*workers*/,
                          nb::list& /*blocks*/) {
  throw std::runtime_error("Windows cannot wait for a pipe with a timeout");
}
#else
nb::bytes supervise_pipes(const nb::bytes& request, const Pipes& workers, nb::list& blocks) {
  const Reader fields({request.c_str(), request.size()});
  // The GIL is taken to check for signals only when one interrupts the poll, and about once a
  // second in case a signal arrived between two polls.
  constexpr std::int64_t kCheckNs = 1'000'000'000;
  std::int64_t checked_at = platform::now_ns();
  std::optional<nb::python_error> interrupt;
  const Wait wait = [&](int descriptor, int milliseconds) {
    pollfd watched{descriptor, POLLIN, 0};
    const int ready = poll(&watched, 1, milliseconds);
    if (ready < 0 || platform::now_ns() - checked_at > kCheckNs) {
      checked_at = platform::now_ns();
      const nb::gil_scoped_acquire locked;
      if (PyErr_CheckSignals() != 0) interrupt.emplace();
    }
    if (interrupt) return Waited::kInterrupted;
    return ready > 0 ? Waited::kReadable : Waited::kNothing;
  };
  const auto take_turn = [&](const Turn& turn, std::string& reply) {
    const auto [pid, requests, replies] = workers.at(turn.worker);
    return take_piped_turn({pid, requests, replies}, turn, wait, reply);
  };
  std::vector<std::string> finished;
  Writer reply;
  {
    const nb::gil_scoped_release unlocked;
    reply = supervise(fields, take_turn,
                      [&](std::string block) { finished.push_back(std::move(block)); });
  }
  for (const std::string& block : finished) blocks.append(to_python(block));
  if (interrupt) throw std::move(*interrupt);
  return to_python(reply.buffer());
}
#endif

// A worker that Python can step through one run at a time.
struct SteppedWorker {
  Worker worker;
  RunStatus status = nullptr;

  // Runs one iteration of the timed loop, for a harness that measures CPU time itself.
  std::int64_t time_one_run() {
    struct WallClock : SystemClock {
      static std::int64_t cpu() { return 0; }
    };
    std::int64_t sample = 0;
    run_block<WallClock>(worker.program(), {}, {&sample, {}});
    return sample;
  }
};

}  // namespace

NB_MODULE(_core, module) {
  // The command line skips Python's final garbage collection, so objects in reference cycles are
  // still alive at exit.
  nb::set_leak_warnings(false);
#ifdef ORTBENCH_VERSION
  module.attr("version") = ORTBENCH_VERSION;  // importlib.metadata takes 30 ms to import
#endif
  nb::class_<Range>(module, "Range")
      .def(nb::init<double, double, std::int64_t, std::int64_t>(), "low"_a = 0.0, "high"_a = 0.0,
           "first"_a = 0, "last"_a = 0);
  module.def("fill", &fill_buffer, "buffer"_a.noconvert(), "type"_a, "count"_a, "range"_a, "seed"_a,
             "scalar"_a = false);
  module.def("random_words", &random_words);
  module.def("derive_seed", &random64);
  module.def("count_non_finite", &count_non_finite_in);
  module.def("time_reference", &time_reference);
  module.def("thread_count", &platform::thread_count);
  module.def("physical_core_numbers", &platform::physical_core_numbers);
  module.def("follow_parent", &platform::follow_parent);
  module.def("pin_to_cores", &platform::pin_to_cores);
  module.def("scatter_heap", &scatter_heap);
  onnx::bind(module);
  bind_messages(module);

  module.def("supervise_pipes", &supervise_pipes);
  module.def("supervise_calls", &supervise_calls);
  module.def("summarise",
             [](const nb::handle& samples) { return summarise(Buffer(samples).bytes()); });

  nb::class_<Distribution>(module, "Distribution")
      .def(nb::init<>())
      .def("add",
           [](Distribution& self, const nb::handle& samples) { self.add(Buffer(samples).bytes()); })
      .def("ranked", &Distribution::ranked)
      .def("buckets", &Distribution::histogram)
      .def_prop_ro("count", &Distribution::count)
      .def_prop_ro("total", &Distribution::total)
      .def_prop_ro("least", &Distribution::least)
      .def_prop_ro("greatest", &Distribution::greatest)
      .def_prop_ro("squared_deviations", &Distribution::squared_deviations);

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
             return to_python(self.worker.handle({request.c_str(), request.size()}));
           })
      .def("continue_from",
           [](SteppedWorker& self, std::size_t set) { self.worker.program().continue_from(set); })
      .def("time_one_run", &SteppedWorker::time_one_run)
      .def("prepare", [](SteppedWorker& self) { self.worker.program().prepare(); })
      .def("run", [](SteppedWorker& self) { self.status = self.worker.program().run(); })
      .def("finish", [](SteppedWorker& self) {
        self.worker.program().finish(std::exchange(self.status, nullptr));
      });
}
