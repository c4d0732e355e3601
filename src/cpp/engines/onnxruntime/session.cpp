#include "engines/onnxruntime/session.hpp"

#include <fstream>
#include <stdexcept>
#include <utility>

namespace ortbench::ort {
namespace {

Handle<OrtSession> load(const OrtEnv* environment, const std::string& model_path,
                        const OrtSessionOptions* options, bool from_memory) {
  const auto path = platform::native_path(model_path);
  if (!from_memory)
    return create<OrtSession>(api().CreateSession, environment, path.c_str(), options);
  std::ifstream file(path.c_str(), std::ios::binary | std::ios::ate);
  std::string bytes(file ? static_cast<std::size_t>(file.tellg()) : 0, '\0');
  if (!file.seekg(0).read(bytes.data(), static_cast<std::streamsize>(bytes.size()))) {
    throw std::runtime_error("cannot read " + model_path);
  }
  return create<OrtSession>(api().CreateSessionFromArray, environment, bytes.data(), bytes.size(),
                            options);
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
    ports[i].name = take_text(get<char*>(name, session, i, default_allocator()));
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

std::pair<ElementType, std::vector<std::int64_t>> type_and_shape(const OrtValue* tensor) {
  const auto info = create<TensorInfo>(api().GetTensorTypeAndShape, tensor);
  return {get<ElementType>(api().GetTensorElementType, info.get()), shape_of(info.get())};
}

Session::Session(const Environment& environment, const std::string& model_path,
                 SessionSettings settings)
    : settings_(std::move(settings)) {
  const std::int64_t begin = platform::now_ns();
  options_ = make_options(environment, settings_);
  const std::int64_t options_ns = platform::now_ns() - begin;
  const std::int64_t threads_before = platform::thread_count();
  const std::int64_t start = platform::now_ns();
  session_ = load(environment.handle(), model_path, options_.get(), settings_.from_memory);
  load_ns_ = platform::now_ns() - start;
  setup_ns_ = options_ns + load_ns_;
  pool_threads_ = platform::thread_count() - threads_before;
  inputs_ = read_ports(handle(), api().SessionGetInputCount, api().SessionGetInputName,
                       api().SessionGetInputTypeInfo);
  outputs_ = read_ports(handle(), api().SessionGetOutputCount, api().SessionGetOutputName,
                        api().SessionGetOutputTypeInfo);
}

Handle<OrtRunOptions> Session::make_run_options(Pairs entries) const {
  auto options = create<OrtRunOptions>(api().CreateRunOptions);
  entries.insert(entries.end(), settings_.run_config.begin(), settings_.run_config.end());
  for (const auto& [key, value] : entries) {
    check(api().AddRunConfigEntry(options.get(), key.c_str(), value.c_str()));
  }
  return options;
}

std::string Session::end_profile() const {
  return take_text(get<char*>(api().SessionEndProfiling, handle(), default_allocator()));
}

}  // namespace ortbench::ort
