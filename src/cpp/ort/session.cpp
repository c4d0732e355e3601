#include "ort/session.hpp"

namespace ortbench::ort {
namespace {

Handle<OrtSessionOptions> make_options(const SessionSettings& settings) {
  auto owned = create<OrtSessionOptions>(api().CreateSessionOptions);
  OrtSessionOptions* options = owned.get();
  check(api().SetIntraOpNumThreads(options, settings.threads));
  check(api().SetInterOpNumThreads(options, settings.inter_threads));
  check(api().SetSessionExecutionMode(options, settings.execution_mode));
  check(api().SetSessionGraphOptimizationLevel(options, settings.optimization));
  if (!settings.arena) check(api().DisableCpuMemArena(options));
  if (!settings.memory_pattern) check(api().DisableMemPattern(options));
  for (const auto& [key, value] : settings.config) {
    check(api().AddSessionConfigEntry(options, key.c_str(), value.c_str()));
  }
  for (const std::string& library : settings.custom_op_libraries) {
    check(api().RegisterCustomOpsLibrary_V2(options, platform::native_path(library).c_str()));
  }
  return owned;
}

void read_tensor_type(const OrtTypeInfo* type, Port& port) {
  const auto* info = get<const TensorInfo*>(api().CastTypeInfoToTensorInfo, type);
  if (info == nullptr) return;
  port.type = get<ElementType>(api().GetTensorElementType, info);
  port.shape = shape_of(info);
  std::vector<const char*> names(port.shape.size());
  check(api().GetSymbolicDimensions(info, names.data(), names.size()));
  for (const char* name : names) port.axis_names.emplace_back(name == nullptr ? "" : name);
}

void read_type(const OrtTypeInfo* type, Port& port) {
  port.kind = get<ValueKind>(api().GetOnnxTypeFromTypeInfo, type);
  if (port.kind == ValueKind::kOptional) {
    port.optional = true;
    const auto* info = get<const OrtOptionalTypeInfo*>(api().CastTypeInfoToOptionalTypeInfo, type);
    read_type(create<OrtTypeInfo>(api().GetOptionalContainedTypeInfo, info).get(), port);
  } else if (port.kind == ValueKind::kSequence) {
    const auto* info = get<const OrtSequenceTypeInfo*>(api().CastTypeInfoToSequenceTypeInfo, type);
    read_tensor_type(create<OrtTypeInfo>(api().GetSequenceElementType, info).get(), port);
  } else if (port.kind == ValueKind::kTensor) {
    read_tensor_type(type, port);
  }
}

template <class Count, class Name, class Type>
std::vector<Port> read_ports(const OrtSession* session, Count count, Name name, Type type) {
  std::vector<Port> ports(get<std::size_t>(count, session));
  for (std::size_t i = 0; i < ports.size(); ++i) {
    char* text = get<char*>(name, session, i, default_allocator());
    ports[i].name = text;
    check(api().AllocatorFree(default_allocator(), text));
    read_type(create<OrtTypeInfo>(type, session, i).get(), ports[i]);
  }
  return ports;
}

}  // namespace

std::vector<std::int64_t> shape_of(const TensorInfo* info) {
  std::vector<std::int64_t> shape(get<std::size_t>(api().GetDimensionsCount, info));
  check(api().GetDimensions(info, shape.data(), shape.size()));
  return shape;
}

Session::Session(const Environment& environment, const std::string& model_path,
                 const SessionSettings& settings)
    : options_(make_options(settings)) {
  const auto path = platform::native_path(model_path);
  const std::int64_t threads_before = platform::thread_count();
  const std::int64_t start = platform::now_ns();
  session_ =
      create<OrtSession>(api().CreateSession, environment.handle(), path.c_str(), options_.get());
  load_ns_ = platform::now_ns() - start;
  pool_threads_ = platform::thread_count() - threads_before;
  inputs_ = read_ports(handle(), api().SessionGetInputCount, api().SessionGetInputName,
                       api().SessionGetInputTypeInfo);
  outputs_ = read_ports(handle(), api().SessionGetOutputCount, api().SessionGetOutputName,
                        api().SessionGetOutputTypeInfo);
}

}  // namespace ortbench::ort
