#include "engines/onnxruntime/codec.hpp"

#include <stdexcept>

namespace ortbench {
namespace {

using ort::api;

constexpr std::int64_t kMaxThreads = 4096;

ort::Optimization optimization_named(const std::string& name) {
  if (name == "none") return ort::Optimization::kNone;
  if (name == "basic") return ort::Optimization::kBasic;
  if (name == "extended") return ort::Optimization::kExtended;
  if (name == "layout") return ort::Optimization::kLayout;
  if (name == "all") return ort::Optimization::kAll;
  throw std::invalid_argument("there is no optimisation level '" + name + "'");
}

const char* name_of(ort::ValueKind kind) {
  switch (kind) {
    case ort::ValueKind::kTensor: return "tensor";
    case ort::ValueKind::kSequence: return "sequence";
    case ort::ValueKind::kMap: return "map";
    default: return "other";
  }
}

ort::Sizes read_sizes(const Reader& message, std::string_view key) {
  ort::Sizes sizes;
  for (const Reader& entry : message.messages(key)) {
    sizes.emplace_back(entry.text("key"), entry.integer("value", 0, INT64_MAX));
  }
  return sizes;
}

ort::ProviderSettings read_provider(const Reader& message) {
  return {message.text("name"),
          read_pairs(message, "option"),
          message.integers("devices"),
          message.integer("flags", 0, INT32_MAX),
          message.integer("device_id", 0, INT16_MAX),
          read_sizes(message, "cuda_arena")};
}

void describe_strings(const OrtValue* tensor, std::size_t count, Writer& out) {
  for (std::size_t i = 0; i < count; ++i) {
    std::string text(ort::get<std::size_t>(api().GetStringTensorElementLength, tensor, i), '\0');
    ort::check(api().GetStringTensorElement(tensor, text.size(), i, text.data()));
    out.bytes("string", text);
  }
}

void describe_tensor(OrtValue* tensor, bool with_contents, Writer& out) {
  const auto [type, shape] = ort::type_and_shape(tensor);
  const std::size_t count = element_count(shape);
  out.integer("type", static_cast<int>(type)).integers("shape", shape.data(), shape.size());
  std::size_t non_finite = 0;
  if (type == ElementType::kString) {
    if (with_contents) describe_strings(tensor, count, out);
  } else {
    const void* data = count == 0 ? "" : ort::get<void*>(api().GetTensorMutableData, tensor);
    non_finite = count_non_finite(type, data, count);
    if (with_contents) out.bytes("bytes", {static_cast<const char*>(data), byte_size(type, count)});
  }
  out.integer("non_finite", static_cast<std::int64_t>(non_finite));
}

}  // namespace

ort::Pairs read_pairs(const Reader& message, std::string_view key) {
  ort::Pairs pairs;
  for (const Reader& entry : message.messages(key)) {
    pairs.emplace_back(entry.text("key"), entry.text("value"));
  }
  return pairs;
}

ort::SessionSettings read_settings(const Reader& request) {
  ort::SessionSettings settings;
  settings.threads = static_cast<int>(request.integer("threads", 0, kMaxThreads));
  settings.inter_threads = static_cast<int>(request.integer("inter_threads", 0, kMaxThreads));
  if (request.flag("parallel")) settings.execution_mode = ort::ExecutionMode::kParallel;
  settings.optimization = optimization_named(request.text("optimization"));
  settings.arena = request.flag("arena");
  settings.memory_pattern = request.flag("memory_pattern");
  settings.config = read_pairs(request, "config");
  settings.run_config = read_pairs(request, "run_config");
  settings.custom_op_libraries = request.texts("custom_ops");
  for (const Reader& provider : request.messages("provider")) {
    settings.providers.push_back(read_provider(provider));
  }
  settings.dims_by_name = read_sizes(request, "dim_name");
  settings.dims_by_denotation = read_sizes(request, "dim_denotation");
  settings.shares_pool = request.has_flag("shared_pool");
  settings.extension_ops = request.has_flag("extension_ops");
  settings.from_memory = request.has_flag("from_memory");
  if (request.has("profile")) settings.profile_prefix = request.text("profile");
  if (request.has("save_optimized")) settings.optimized_model = request.text("save_optimized");
  return settings;
}

std::size_t read_index(const Reader& message, std::string_view key, std::size_t count) {
  return static_cast<std::size_t>(message.integer(key, 0, static_cast<std::int64_t>(count) - 1));
}

SingleCallRecipe read_single_call(const Reader& request, const ort::Session& session) {
  SingleCallRecipe recipe{&session, read_input_sets(request), 0, read_pairs(request, "feedback")};
  if (request.has("spare")) recipe.spare_sets = read_index(request, "spare", recipe.sets.size());
  return recipe;
}

Writer describe_device(const ort::Device& device) {
  Writer out;
  out.bytes("provider", device.provider).bytes("vendor", device.provider_vendor);
  out.bytes("hardware", device.hardware);
  for (const auto& [key, value] : device.metadata) {
    out.message("metadata", Writer().bytes("key", key).bytes("value", value));
  }
  return out;
}

Writer describe_port(const ort::Port& port) {
  Writer out;
  out.bytes("name", port.name).bytes("kind", name_of(port.kind));
  out.integer("optional", port.optional ? 1 : 0).integer("type", static_cast<int>(port.type));
  out.integers("shape", port.shape.data(), port.shape.size());
  for (const std::string& name : port.axis_names) out.bytes("axis", name);
  return out;
}

Writer describe_value(OrtValue* value, bool with_contents) {
  Writer out;
  if (value == nullptr || ort::get<int>(api().HasValue, value) == 0) {
    out.bytes("kind", "none");
    return out;
  }
  const auto kind = ort::get<ort::ValueKind>(api().GetValueType, value);
  out.bytes("kind", name_of(kind));
  if (kind == ort::ValueKind::kTensor) {
    describe_tensor(value, with_contents, out);
  } else if (kind == ort::ValueKind::kSequence || kind == ort::ValueKind::kMap) {
    // A map has two items: a tensor of keys and a tensor of values.
    const auto count = static_cast<int>(ort::get<std::size_t>(api().GetValueCount, value));
    for (int i = 0; i < count; ++i) {
      const auto item = ort::create<OrtValue>(api().GetValue, value, i, ort::default_allocator());
      out.message("item", describe_value(item.get(), with_contents));
    }
  }
  return out;
}

Writer SessionProgram::probe(std::size_t set, bool with_contents) {
  const Probe result = run_probe(set);
  Writer reply;
  reply.integer("ns", result.ns);
  for (const auto& output : result.outputs) {
    reply.message("output", describe_value(output.get(), with_contents));
  }
  for (const auto& [name, value] : result.facts) {
    reply.message("fact", Writer().bytes("key", name).integer("value", value));
  }
  return reply;
}

}  // namespace ortbench
