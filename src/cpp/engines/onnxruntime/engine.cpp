#include "engines/onnxruntime/engine.hpp"

#include <stdexcept>

#include "engines/onnxruntime/codec.hpp"

namespace ortbench::ort {
namespace {

class OnnxRuntime final : public Engine {
 public:
  Writer preload(const Reader& request) override;
  Writer open(const Reader& request) override;
  Programs bind(const Reader& request, std::size_t streams) override;
  std::optional<Writer> answer(const std::string& operation, const Reader& request) override;

 private:
  Writer providers(const Reader& request);
  Writer compile(const Reader& request);
  std::optional<FixedManner> fixed_manner(const Reader& request);
  [[nodiscard]] const Session& session() const;

  // Each member may refer to those above it, so the declaration order matters for destruction.
  std::optional<nvidia::Stream> cuda_stream_;
  std::unique_ptr<Environment> environment_;
  Sessions sessions_;
  std::vector<std::unique_ptr<DeviceMemory>> memories_;  // one for each session, if resident
  GenerationRecipe generation_;
  ReplayRecipe replay_;
  SingleCallRecipe call_;
  bool has_captured_ = false;
};

const Session& OnnxRuntime::session() const {
  if (sessions_.empty()) throw std::logic_error("no model is open");
  return *sessions_.back();
}

std::optional<Writer> OnnxRuntime::answer(const std::string& operation, const Reader& request) {
  if (operation == "providers") return providers(request);
  if (operation == "compile") return compile(request);
  if (operation == "log") return Writer().bytes("text", kept_log());
  if (operation == "end_profile") return Writer().bytes("path", session().end_profile());
  return std::nullopt;
}

Writer OnnxRuntime::preload(const Reader& request) {
  const std::string version = load_runtime(request.text("library"));
  if (!environment_) environment_ = std::make_unique<Environment>(request.has_flag("keep_log"));
  if (request.has("cuda_stream") && !cuda_stream_) {
    cuda_stream_.emplace(static_cast<int>(request.integer("cuda_stream", 0, INT16_MAX)));
  }
  environment_->set_verbose(request.has_flag("verbose"));
  for (const auto& [name, library] : read_pairs(request, "plugin")) {
    environment_->register_plugin(name, library);
  }
  return Writer().bytes("version", version);
}

Writer OnnxRuntime::providers(const Reader& request) {
  Writer reply = preload(request);
  for (const std::string& name : built_in_providers()) reply.bytes("built_in", name);
  for (const Device& device : environment_->devices()) {
    reply.message("device", describe_device(device));
  }
  return reply;
}

Writer OnnxRuntime::compile(const Reader& request) {
  Writer reply = preload(request);
  const std::int64_t start = platform::now_ns();
  compile_model(*environment_, read_settings(request), request.text("model"),
                request.text("output"), request.flag("embed"));
  return reply.integer("ns", platform::now_ns() - start);
}

Writer OnnxRuntime::open(const Reader& request) {
  SessionSettings settings = read_settings(request);
  const std::string model = request.text("model");
  memories_.clear();
  // A program of several models opens them one after another.
  if (!request.has_flag("further")) sessions_.clear();
  if (settings.shares_pool && sessions_.empty()) {
    load_runtime(request.text("library"));
    // A process has only one environment, and its thread pool can be set only at creation.
    environment_.reset();
    environment_ = std::make_unique<Environment>(settings);
  }
  Writer reply = preload(request);
  for (ProviderSettings& provider : settings.providers) {
    if (cuda_stream_ && uses_cuda_memory(provider)) provider.stream = cuda_stream_->handle();
  }
  has_captured_ = false;
  sessions_.push_back(std::make_unique<Session>(*environment_, model, settings));
  const Session& opened = session();
  reply.integer("load_ns", opened.load_ns());
  // The calling thread also does inference work, so it counts as one.
  reply.integer("threads", 1 + opened.pool_threads() + environment_->pool_threads());
  reply.integer("setup_ns", opened.setup_ns());
  for (const Port& port : opened.inputs()) reply.message("input", describe_port(port));
  for (const Port& port : opened.outputs()) reply.message("output", describe_port(port));
  return reply;
}

Programs OnnxRuntime::bind(const Reader& request, std::size_t streams) {
  if (sessions_.empty()) throw std::logic_error("no model is open");
  const bool refill = request.flag("refill");
  const std::optional<FixedManner> fixed = fixed_manner(request);
  memories_.clear();
  if ((request.has_flag("resident") || fixed) && !request.has("replay")) {
    for (const auto& each : sessions_) {
      memories_.push_back(std::make_unique<DeviceMemory>(*environment_, *each, streams > 1));
    }
  }
  nvidia::Stream* stream = cuda_stream_ ? &*cuda_stream_ : nullptr;
  Programs programs(streams);
  if (request.has("generation")) {
    generation_ = read_generation(Reader(request.bytes("generation")), sessions_);
    for (auto& each : programs) each = std::make_unique<Generation>(generation_, memories_, stream);
  } else if (request.has("replay")) {
    replay_ = read_replay(Reader(request.bytes("replay")), sessions_);
    memories_.resize(sessions_.size());
    for (const std::int64_t number : replay_.captured) {
      const auto index = static_cast<std::size_t>(number);
      memories_.at(index) = std::make_unique<DeviceMemory>(*environment_, *sessions_[index], false);
    }
    for (auto& each : programs) each = std::make_unique<Replay>(replay_, refill, memories_, stream);
  } else {
    call_ = read_single_call(request, session());
    const DeviceMemory* memory = memories_.empty() ? nullptr : memories_.back().get();
    for (auto& each : programs) each = std::make_unique<SingleCall>(call_, memory, refill, fixed);
  }
  return programs;
}

std::optional<FixedManner> OnnxRuntime::fixed_manner(const Reader& request) {
  // Binding again would free the buffers that the captured graph writes to when it is replayed.
  if (has_captured_) throw std::logic_error("a session with a captured graph keeps its inputs");
  if (!request.has("fixed")) return std::nullopt;
  const Reader fields(request.bytes("fixed"));
  has_captured_ = fields.flag("graph");
  return FixedManner{!request.has_flag("resident"), fields.flag("pinned"), has_captured_,
                     fields.flag("flush_l2"), cuda_stream_ ? &*cuda_stream_ : nullptr};
}

}  // namespace

std::unique_ptr<Engine> make_engine() { return std::make_unique<OnnxRuntime>(); }

}  // namespace ortbench::ort
