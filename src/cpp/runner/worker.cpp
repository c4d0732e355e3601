#include "runner/worker.hpp"

#include <algorithm>
#include <new>
#include <stdexcept>

#include "measure/load.hpp"
#include "measure/reference.hpp"
#include "measure/timed_loop.hpp"
#include "nvidia/monitor.hpp"
#include "nvidia/stream.hpp"
#include "platform/failure.hpp"
#include "platform/memory.hpp"
#include "runner/layout.hpp"

namespace ortbench {
namespace {

constexpr std::int64_t kMaxRuns = 1U << 22U;
constexpr std::int64_t kMaxStreams = 1024;
constexpr double kMinRate = 1e-3;
constexpr std::int64_t kMaxBlockNs = INT64_MAX / 4;

std::string error_reply(const char* code, const char* message) {
  return Writer().bytes("error", message).bytes("code", code).buffer();
}

Writer describe_driver() {
  const std::vector<std::int64_t> capabilities = nvidia::compute_capabilities();
  Writer reply;
  reply.integer("version", nvidia::driver_version());
  reply.integers("capabilities", capabilities.data(), capabilities.size());
  return reply;
}

Writer describe_memory(const Reader& request) {
  if (request.has_flag("reset_peak")) platform::reset_peak_memory();
  const platform::Memory memory = platform::read_memory();
  Writer reply;
  reply.integer("resident_bytes", memory.resident_bytes).integer("peak_bytes", memory.peak_bytes);
  reply.integer("private_bytes", memory.private_bytes);
  return reply.integer("allocated_bytes", memory.allocated_bytes);
}

Writer drop_cache(const Reader& request) {
  const std::string model = request.text("model");
  platform::drop_from_file_cache(model);
  const std::string folder = model.substr(0, model.rfind('/') + 1);
  for (const std::string& name : request.texts("beside")) {
    platform::drop_from_file_cache(folder + name);
  }
  return {};
}

Writer describe_gpu(const nvidia::Reading& reading) {
  Writer out;
  for (const auto& [name, text] : reading.texts) out.bytes(name, text);
  for (const auto& [name, number] : reading.numbers) out.integer(name, number);
  for (const auto& [pid, bytes] : reading.bytes_by_process) {
    out.message("process", Writer().integer("pid", pid).integer("bytes", bytes));
  }
  return out.integer("pid", platform::process_id());
}

}  // namespace

std::string Worker::handle(std::string_view request) {
  try {
    const Reader fields(request);
    if (fields.has("layout")) layout_ = static_cast<std::uint64_t>(fields.integer("layout"));
    if (!layout_) return dispatch(fields).buffer();
    Writer reply;
    on_placed_stack(*layout_, [&] { reply = dispatch(fields); });
    return reply.buffer();
  } catch (const std::bad_alloc&) {
    return error_reply("memory", "the worker ran out of memory");
  } catch (const Failure& failure) {
    return error_reply(failure.code(), failure.what());
  } catch (const std::exception& error) {
    return error_reply("request", error.what());
  }
}

Program& Worker::program() {
  if (streams_.empty()) throw std::logic_error("no inputs are bound");
  return *streams_.front();
}

Engine& Worker::engine(const Reader& request) {
  if (!engine_) engine_ = make_engine(request.has("engine") ? request.text("engine") : "");
  return *engine_;
}

Writer Worker::dispatch(const Reader& request) {
  const std::string operation = request.text("op");
  if (operation == "preload") return preload(request);
  if (operation == "open") return open(request);
  if (operation == "bind") return bind(request);
  if (operation == "probe") return probe(request);
  if (operation == "reuse") return reuse(request);
  if (operation == "block") return block(request);
  if (operation == "watch_gpu") return watch_gpu(request);
  if (operation == "cuda_driver") return describe_driver();
  if (operation == "memory") return describe_memory(request);
  if (operation == "drop_cache") return drop_cache(request);
  if (std::optional<Writer> reply = engine(request).answer(operation, request)) return *reply;
  throw std::invalid_argument("malformed request: there is no operation '" + operation + "'");
}

Writer Worker::preload(const Reader& request) {
  // Some libraries note the process's cores when they are loaded, and keep their threads on those.
  if (request.has("cores")) platform::pin_to_cores(request.integers("cores"));
  const std::int64_t start = platform::now_ns();
  Writer reply = engine(request).preload(request);
  return reply.integer("ns", platform::now_ns() - start);
}

Writer Worker::open(const Reader& request) {
  const std::vector<std::int64_t> cores = request.integers("cores");
  streams_.clear();
  if (!cores.empty()) platform::pin_to_cores(cores);
  scatter_heap(layout_.value_or(static_cast<std::uint64_t>(platform::now_ns())));
  return engine(request).open(request).integer("clock_ns", clock_cost_ns());
}

Writer Worker::bind(const Reader& request) {
  const auto streams = static_cast<std::size_t>(request.integer("streams", 1, kMaxStreams));
  streams_.clear();
  streams_ = engine(request).bind(request, streams);
  return {};
}

Writer Worker::watch_gpu(const Reader& request) {
  const std::int64_t ns = request.integer("ns", 0, kMaxBlockNs);
  Program& first = program();
  const auto work = [&] {
    const std::int64_t end = platform::now_ns() + ns;
    std::size_t set = 0;
    do {
      run_lead_in(first, {1, 0, 1, set++});
    } while (platform::now_ns() < end);
  };
  return describe_gpu(
      nvidia::watch(static_cast<int>(request.integer("device", 0, INT16_MAX)), work));
}

Writer Worker::probe(const Reader& request) {
  const bool with_contents = request.flag("contents");
  const auto set = static_cast<std::size_t>(request.integer("set", 0, INT32_MAX));
  return program().probe(set, with_contents);
}

Writer Worker::reuse(const Reader& request) {
  program();
  const std::vector<std::string> names = request.texts("name");
  for (const auto& each : streams_) each->reuse_outputs(names, request.has_flag("shared"));
  return {};
}

Writer Worker::block(const Reader& request) {
  const BlockLimits limits{
      static_cast<std::size_t>(request.integer("runs", 1, kMaxRuns)),
      request.integer("ns", 0, kMaxBlockNs),
      static_cast<std::size_t>(request.integer("lead_in", 0, kMaxRuns)),
      static_cast<std::size_t>(request.integer("set", 0, INT32_MAX)),
      request.has("pause_ns") ? request.integer("pause_ns", 0, kMaxBlockNs) : 0};
  const double rate = request.real("rate");
  if (rate != 0 && !(rate >= kMinRate))
    throw std::invalid_argument("malformed request: the rate is out of range");
  Program& first = program();
  // Resizing touches the pages, so storing samples causes no page faults in the timed loop.
  if (samples_.size() < limits.runs) samples_.resize(limits.runs);
  Samples samples{samples_.data(), {}};
  parts_.resize(first.part_names().size());
  for (auto& part : parts_) {
    part.resize(samples_.size());
    samples.parts.push_back(part.data());
  }
  Writer reply;
  Block result;
  if (streams_.size() == 1 && rate == 0) {
    result = run_block(first, limits, samples);
    if (limits.pause_ns > 0) reply.integer("pause_cpu_ns", result.pause_cpu_ns);
    if (const std::optional<std::size_t> untimed = first.untimed_part()) {
      for (std::size_t i = 0; i < result.runs; ++i) {
        samples_[i] -= parts_[*untimed][i];
        result.cpu_ns = std::max<std::int64_t>(result.cpu_ns - parts_[*untimed][i], 0);
      }
    }
  } else {
    const auto seed = static_cast<std::uint64_t>(request.integer("seed"));
    std::vector<Program*> callers;
    callers.reserve(streams_.size());
    for (const auto& each : streams_) callers.push_back(each.get());
    auto arrivals = rate > 0 ? poisson_arrivals(rate, limits, seed) : std::vector<std::int64_t>();
    const LoadBlock load = Load<Program>(limits, std::move(arrivals), samples).run(callers);
    reply.integer("service_ns", load.service_ns).real("runs_per_s", load.runs_per_s);
    reply.integer("unserved", static_cast<std::int64_t>(load.unserved));
    result = {load.runs, load.elapsed_ns, load.cpu_ns};
  }
  if (request.has_flag("reference")) reply.integer("reference_ns", time_reference());
  reply.integers("samples", samples_.data(), result.runs);
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    Writer part;
    part.bytes("name", first.part_names()[i]).integers("samples", parts_[i].data(), result.runs);
    reply.message("part", part);
  }
  if (const std::vector<std::int64_t> steps = first.step_times(result.runs); !steps.empty()) {
    reply.message(
        "part",
        Writer().bytes("name", first.step_name()).integers("samples", steps.data(), steps.size()));
  }
  reply.integer("elapsed_ns", result.elapsed_ns).integer("cpu_ns", result.cpu_ns);
  return reply;
}

}  // namespace ortbench
