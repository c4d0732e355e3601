#include "engines/openvino/engine.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "engines/openvino/api.hpp"
#include "engines/tensor_session.hpp"
#include "platform/failure.hpp"
#include "platform/platform.hpp"

namespace ortbench::openvino {
namespace {

constexpr const char* kDevice = "CPU";

// OpenVINO's numbers for the types that we can feed and read. They hold from release 2025.1 on.
constexpr std::array<std::pair<int, ElementType>, 13> kTypes{{{1, ElementType::kBool},
                                                              {2, ElementType::kBfloat16},
                                                              {3, ElementType::kFloat16},
                                                              {4, ElementType::kFloat32},
                                                              {5, ElementType::kFloat64},
                                                              {7, ElementType::kInt8},
                                                              {8, ElementType::kInt16},
                                                              {9, ElementType::kInt32},
                                                              {10, ElementType::kInt64},
                                                              {16, ElementType::kUint8},
                                                              {17, ElementType::kUint16},
                                                              {18, ElementType::kUint32},
                                                              {19, ElementType::kUint64}}};

ElementType our_type(int number, const std::string& name) {
  for (const auto& [theirs, ours] : kTypes) {
    if (theirs == number) return ours;
  }
  throw Failure(Cause::kEngine, "'" + name + "' is not a tensor of ordinary numbers");
}

int their_type(const HostTensor& tensor) {
  for (const auto& [theirs, ours] : kTypes) {
    if (ours == tensor.type) return theirs;
  }
  throw Failure(Cause::kEngine, "'" + tensor.name + "' is not a tensor of ordinary numbers");
}

std::string take_text(const Api& api, const char* text) {
  std::string copy = text == nullptr ? "" : text;
  api.free(text);
  return copy;
}

void check(const Api& api, int status) {
  if (status != 0) throw Failure(Cause::kEngine, take_text(api, api.get_last_err_msg()));
}

class Session final : public TensorSession {
 public:
  Session(const Api& api, const Core* core, const Reader& request);

  [[nodiscard]] const std::vector<TensorPort>& inputs() const override { return inputs_; }
  [[nodiscard]] const std::vector<TensorPort>& outputs() const override { return outputs_; }
  void set_inputs(const std::vector<const HostTensor*>& tensors) override;
  [[nodiscard]] int run() override;
  void finish(int status) override;
  [[nodiscard]] HostTensor output(std::size_t index) override;

  // Returns nothing for a property that the compiled model does not report.
  [[nodiscard]] std::optional<std::string> property(const std::string& key) const;
  [[nodiscard]] Writer end_profile();

 private:
  template <class Count, class ByIndex>
  std::vector<TensorPort> ports(Count count_of, ByIndex by_index, const std::string& kind) const;
  [[nodiscard]] Writer read_profile() const;

  const Api* api_;
  Handle<Model> model_;
  Handle<Request> request_;
  std::vector<TensorPort> inputs_;
  std::vector<TensorPort> outputs_;
  bool is_profiled_;
  std::uint64_t profiled_runs_ = 0;
  std::int64_t profiled_ns_ = 0;
  Writer profile_;
};

Session::Session(const Api& api, const Core* core, const Reader& request)
    : api_(&api),
      model_(nullptr, api.compiled_model_free),
      request_(nullptr, api.infer_request_free),
      is_profiled_(request.has("profile")) {
  Model* model = nullptr;
  const std::string path = request.text("model");
  check(api, api.core_compile_model_from_file(core, path.c_str(), kDevice, 0, &model));
  model_.reset(model);
  Request* created = nullptr;
  check(api, api.compiled_model_create_infer_request(model, &created));
  request_.reset(created);
  inputs_ = ports(api.compiled_model_inputs_size, api.compiled_model_input_by_index, "input");
  outputs_ = ports(api.compiled_model_outputs_size, api.compiled_model_output_by_index, "output");
  // A tensor can have several names, and OpenVINO may report another one than the file lists.
  const std::vector<std::string> declared = request.texts("output_name");
  for (std::size_t i = 0; i < std::min(declared.size(), outputs_.size()); ++i) {
    outputs_[i].name = declared[i];
  }
}

template <class Count, class ByIndex>
std::vector<TensorPort> Session::ports(Count count_of, ByIndex by_index,
                                       const std::string& kind) const {
  std::size_t count = 0;
  check(*api_, count_of(model_.get(), &count));
  std::vector<TensorPort> found(count);
  for (std::size_t index = 0; index < count; ++index) {
    TensorPort& ours = found[index];
    Port* port = nullptr;
    check(*api_, by_index(model_.get(), index, &port));
    const Handle<Port> owner(port, api_->output_const_port_free);
    char* name = nullptr;
    const bool is_named = api_->port_get_any_name(port, &name) == 0;
    ours.name = is_named ? take_text(*api_, name) : kind + "_" + std::to_string(index);
    int type = 0;
    check(*api_, api_->port_get_element_type(port, &type));
    ours.type = our_type(type, ours.name);
    PartialShape shape{};
    check(*api_, api_->port_get_partial_shape(port, &shape));
    const std::int64_t rank = shape.rank.least == shape.rank.most ? shape.rank.most : 0;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const Bounds size = shape.sizes[axis];
      ours.shape.push_back(size.least == size.most ? size.most : -1);
    }
    api_->partial_shape_free(&shape);
  }
  return found;
}

void Session::set_inputs(const std::vector<const HostTensor*>& tensors) {
  for (const HostTensor* ours : tensors) {
    std::vector<std::int64_t> sizes = ours->shape;
    const Shape shape{static_cast<std::int64_t>(sizes.size()), sizes.data()};
    Tensor* tensor = nullptr;
    check(*api_,
          api_->tensor_create_from_host_ptr(their_type(*ours), shape, ours->data(), &tensor));
    const Handle<Tensor> owner(tensor, api_->tensor_free);
    const auto port = std::find_if(inputs_.begin(), inputs_.end(),
                                   [&](const TensorPort& each) { return each.name == ours->name; });
    if (port == inputs_.end()) {  // it may be another of an input's names
      check(*api_, api_->infer_request_set_tensor(request_.get(), ours->name.c_str(), tensor));
    } else {
      const auto index = static_cast<std::size_t>(port - inputs_.begin());
      check(*api_, api_->infer_request_set_input_tensor_by_index(request_.get(), index, tensor));
    }
  }
}

int Session::run() {
  if (!is_profiled_) return api_->infer_request_infer(request_.get());
  const std::int64_t start = platform::now_ns();
  const int status = api_->infer_request_infer(request_.get());
  profiled_ns_ += platform::now_ns() - start;
  return status;
}

void Session::finish(int status) {
  check(*api_, status);
  if (!is_profiled_) return;
  // OpenVINO keeps only each node's mean since the start. Readings after 1, 2, 4... runs let the
  // parent subtract the warm-up.
  ++profiled_runs_;
  if ((profiled_runs_ & (profiled_runs_ - 1)) == 0) profile_.message("reading", read_profile());
}

Writer Session::read_profile() const {
  NodeProfiles list{};
  check(*api_, api_->infer_request_get_profiling_info(request_.get(), &list));
  Writer reading;
  reading.integer("runs", static_cast<std::int64_t>(profiled_runs_)).integer("ns", profiled_ns_);
  for (std::size_t i = 0; i < list.count; ++i) {
    const NodeProfile& node = list.nodes[i];
    if (node.status != kExecuted) continue;
    Writer out;
    out.bytes("name", node.name).bytes("type", node.type).bytes("kernel", node.kernel);
    reading.message("node", out.integer("mean_us", node.wall_us));
  }
  api_->profiling_info_list_free(&list);
  return reading;
}

Writer Session::end_profile() {
  if (profiled_runs_ > 0) profile_.message("reading", read_profile());
  return std::exchange(profile_, {});
}

HostTensor Session::output(std::size_t index) {
  Tensor* tensor = nullptr;
  check(*api_, api_->infer_request_get_output_tensor_by_index(request_.get(), index, &tensor));
  const Handle<Tensor> owner(tensor, api_->tensor_free);
  TensorPort port = outputs_.at(index);
  int type = 0;
  check(*api_, api_->tensor_get_element_type(tensor, &type));
  port.type = our_type(type, port.name);
  Shape shape{};
  check(*api_, api_->tensor_get_shape(tensor, &shape));
  port.shape.assign(shape.sizes, shape.sizes + shape.rank);
  api_->shape_free(&shape);
  HostTensor copy(std::move(port));
  if (copy.byte_count() > 0) {
    void* data = nullptr;
    check(*api_, api_->tensor_data(tensor, &data));
    std::memcpy(copy.data(), data, copy.byte_count());
  }
  return copy;
}

std::optional<std::string> Session::property(const std::string& key) const {
  char* value = nullptr;
  if (api_->compiled_model_get_property(model_.get(), key.c_str(), &value) != 0) return {};
  return take_text(*api_, value);
}

class OpenVino final : public TensorEngine {
 public:
  Writer preload(const Reader& request) override;
  std::optional<Writer> answer(const std::string& operation, const Reader& request) override;

 private:
  std::unique_ptr<TensorSession> load(const Reader& request, Writer& reply) override;

  std::string version_;
  Core* core_ = nullptr;  // it lasts as long as the process, like the library
};

// It outlives the engine's members, since a session calls it while it is destroyed.
Api functions;

Writer OpenVino::preload(const Reader& request) {
  void* library = load_engine_library(request.text("library"));
#define ORTBENCH_FIND(result, name, ...) find_function(library, "ov_" #name, functions.name);
  ORTBENCH_OPENVINO_FUNCTIONS(ORTBENCH_FIND)
#undef ORTBENCH_FIND
  Version version{};
  check(functions, functions.get_openvino_version(&version));
  version_ = take_text(functions, version.build);
  functions.free(version.description);
  check(functions, functions.core_create(&core_));
  // This loads the CPU plugin, which is part of the runtime and not of a model's load.
  char* name = nullptr;
  check(functions, functions.core_get_property(core_, kDevice, "FULL_DEVICE_NAME", &name));
  functions.free(name);
  return {};
}

std::unique_ptr<TensorSession> OpenVino::load(const Reader& request, Writer& reply) {
  if (core_ == nullptr) throw std::logic_error("the library is not loaded");
  for (const Reader& entry : request.messages("config")) {
    const std::string key = entry.text("key");
    const std::string value = entry.text("value");
    if (functions.core_set_property(core_, kDevice, key.c_str(), value.c_str()) != 0) {
      throw Failure(Cause::kSetup, std::string("OpenVINO does not take ")
                                       .append(key)
                                       .append("=")
                                       .append(value)
                                       .append("; check it against its CPU properties"));
    }
  }
  auto loaded = std::make_unique<Session>(functions, core_, request);
  for (const std::string& key : request.texts("report")) {
    if (const std::optional<std::string> value = loaded->property(key)) {
      reply.message("used", Writer().bytes("key", key).bytes("value", *value));
    }
  }
  reply.bytes("version", version_.substr(0, version_.find('-')));
  reply.integer("threads", std::stoll(loaded->property("INFERENCE_NUM_THREADS").value_or("0")));
  return loaded;
}

std::optional<Writer> OpenVino::answer(const std::string& operation, const Reader& /*request*/) {
  if (operation != "end_profile") return std::nullopt;
  return dynamic_cast<Session&>(session()).end_profile();
}

}  // namespace

std::unique_ptr<Engine> make_engine() { return std::make_unique<OpenVino>(); }

}  // namespace ortbench::openvino
