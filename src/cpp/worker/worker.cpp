#include "worker/worker.hpp"

#include <new>
#include <stdexcept>

#include "loop/device_caller.hpp"
#include "loop/host_caller.hpp"
#include "loop/load.hpp"
#include "loop/timed_loop.hpp"
#include "worker/codec.hpp"

namespace ortbench {
namespace {

constexpr std::int64_t kMostRuns = 1U << 22U;
constexpr std::int64_t kMostStreams = 1024;
constexpr double kLeastRate = 1e-3;
constexpr std::int64_t kLongestBlockNs = INT64_MAX / 4;

}  // namespace

std::string Worker::handle(std::string_view request) {
  try {
    return dispatch(Reader(request)).buffer();
  } catch (const std::bad_alloc&) {
    return Writer().bytes("error", "the worker ran out of memory").buffer();
  } catch (const std::exception& error) {
    return Writer().bytes("error", error.what()).buffer();
  }
}

Caller& Worker::caller() {
  if (callers_.empty()) throw std::logic_error("no inputs are bound");
  return *callers_.front();
}

const ort::Session& Worker::session() const {
  if (!session_) throw std::logic_error("no model is open");
  return *session_;
}

Writer Worker::dispatch(const Reader& request) {
  const std::string operation = request.text("op");
  if (operation == "preload") return preload(request);
  if (operation == "providers") return providers(request);
  if (operation == "compile") return compile(request);
  if (operation == "open") return open(request);
  if (operation == "bind") return bind(request);
  if (operation == "probe") return probe(request);
  if (operation == "reuse") return reuse(request);
  if (operation == "block") return block(request);
  if (operation == "end_profile") return Writer().bytes("path", session().end_profile());
  if (operation == "memory") return Writer().integer("peak_bytes", platform::peak_memory_bytes());
  throw std::invalid_argument("malformed request: there is no operation '" + operation + "'");
}

// Most of a worker's start, and none of it timed, so several workers may do it at once.
Writer Worker::preload(const Reader& request) {
  const std::string version = ort::load_runtime(request.text("library"));
  if (!environment_) environment_ = std::make_unique<ort::Environment>();
  environment_->set_verbose(request.has_flag("verbose"));
  for (const auto& [name, library] : read_pairs(request, "plugin")) {
    environment_->register_plugin(name, library);
  }
  return Writer().bytes("version", version);
}

Writer Worker::providers(const Reader& request) {
  Writer reply = preload(request);
  for (const std::string& name : ort::built_in_providers()) reply.bytes("built_in", name);
  for (const ort::Device& device : environment_->devices()) {
    reply.message("device", describe_device(device));
  }
  return reply;
}

Writer Worker::compile(const Reader& request) {
  Writer reply = preload(request);
  const std::int64_t start = platform::now_ns();
  ort::compile_model(*environment_, read_settings(request), request.text("model"),
                     request.text("output"), request.flag("embed"));
  return reply.integer("ns", platform::now_ns() - start);
}

Writer Worker::open(const Reader& request) {
  const ort::SessionSettings settings = read_settings(request);
  const std::string model = request.text("model");
  const std::vector<std::int64_t> cores = request.integers("cores");
  callers_.clear();
  device_memory_.reset();
  session_.reset();
  if (!cores.empty()) platform::pin_to_cores(cores);
  Writer reply = preload(request);
  session_ = std::make_unique<ort::Session>(*environment_, model, settings);
  reply.integer("load_ns", session_->load_ns()).integer("pool_threads", session_->pool_threads());
  reply.integer("setup_ns", session_->setup_ns()).integer("clock_ns", clock_cost_ns());
  for (const ort::Port& port : session_->inputs()) reply.message("input", describe_port(port));
  for (const ort::Port& port : session_->outputs()) reply.message("output", describe_port(port));
  return reply;
}

Writer Worker::bind(const Reader& request) {
  const ort::Session& opened = session();
  const std::int64_t streams = request.integer("streams", 1, kMostStreams);
  const bool refill = request.flag("refill");
  callers_.clear();
  device_memory_.reset();
  sets_ = read_input_sets(request);
  if (request.has_flag("resident")) {
    device_memory_ = std::make_unique<ort::DeviceMemory>(*environment_, opened, streams > 1);
  }
  std::vector<std::unique_ptr<Caller>> callers(static_cast<std::size_t>(streams));
  for (auto& each : callers) {
    if (device_memory_) {
      each = std::make_unique<DeviceCaller>(opened, *device_memory_, sets_, refill);
    } else {
      each = std::make_unique<HostCaller>(opened, sets_, refill);
    }
  }
  callers_ = std::move(callers);
  return {};
}

Writer Worker::probe(const Reader& request) {
  const bool with_contents = request.flag("contents");
  const auto set = static_cast<std::size_t>(request.integer("set", 0, INT32_MAX));
  const Caller::Probe result = caller().probe(set);
  Writer reply;
  reply.integer("ns", result.ns);
  for (const auto& output : result.outputs) {
    reply.message("output", describe_value(output.get(), with_contents));
  }
  return reply;
}

Writer Worker::reuse(const Reader& request) {
  caller();
  const std::vector<std::string> names = request.texts("name");
  for (const auto& each : callers_) each->reuse_outputs(names, request.has_flag("shared"));
  return {};
}

Writer Worker::block(const Reader& request) {
  const BlockLimits limits{static_cast<std::size_t>(request.integer("runs", 1, kMostRuns)),
                           request.integer("ns", 0, kLongestBlockNs),
                           static_cast<std::size_t>(request.integer("lead_in", 0, kMostRuns)),
                           static_cast<std::size_t>(request.integer("set", 0, INT32_MAX))};
  const double rate = request.real("rate");
  if (rate != 0 && !(rate >= kLeastRate))
    throw std::invalid_argument("malformed request: the rate is out of range");
  Caller& first = caller();
  // Resizing touches the pages, so the loop takes no page fault of ours.
  if (samples_.size() < limits.runs) samples_.resize(limits.runs);
  if (device_memory_) submissions_.resize(samples_.size());
  const Samples samples{samples_.data(), device_memory_ ? submissions_.data() : nullptr};
  Writer reply;
  Block result;
  if (callers_.size() == 1 && rate == 0) {
    result = run_block(first, limits, samples);
  } else {
    const auto seed = static_cast<std::uint64_t>(request.integer("seed"));
    std::vector<Caller*> callers;
    callers.reserve(callers_.size());
    for (const auto& each : callers_) callers.push_back(each.get());
    auto arrivals = rate > 0 ? poisson_arrivals(rate, limits, seed) : std::vector<std::int64_t>();
    const LoadBlock load = Load<Caller>(limits, std::move(arrivals), samples).run(callers);
    reply.integer("service_ns", load.service_ns).real("runs_per_s", load.runs_per_s);
    reply.integer("unserved", static_cast<std::int64_t>(load.unserved));
    result = {load.runs, load.elapsed_ns, load.cpu_ns};
  }
  reply.integers("samples", samples_.data(), result.runs);
  if (device_memory_) reply.integers("submissions", submissions_.data(), result.runs);
  reply.integer("elapsed_ns", result.elapsed_ns).integer("cpu_ns", result.cpu_ns);
  return reply;
}

}  // namespace ortbench
