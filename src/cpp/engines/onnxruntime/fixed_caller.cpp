#include "engines/onnxruntime/fixed_caller.hpp"

#include <cstring>
#include <map>
#include <stdexcept>

namespace ortbench {
namespace {

using nvidia::Stream;
using ort::api;
using ort::check;
using Shape = std::vector<std::int64_t>;

enum Part : std::uint8_t { kEnqueue, kCompute, kCopyIn, kCopyOut };

ort::Handle<OrtValue> make_tensor(OrtAllocator* allocator, ElementType type, const Shape& shape) {
  return ort::create<OrtValue>(api().CreateTensorAsOrtValue, allocator, shape.data(), shape.size(),
                               type);
}

void* data_of(const OrtValue* tensor) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): API 17 has no getter for a constant
  return ort::get<void*>(api().GetTensorMutableData, const_cast<OrtValue*>(tensor));
}

}  // namespace

FixedCaller::FixedCaller(const ort::Session& session, const ort::DeviceMemory& memory,
                         const std::vector<InputSet>& sets, bool refill, const FixedManner& manner)
    : Caller(session, sets, refill),
      memory_(&memory),
      manner_(manner),
      host_allocator_(manner.is_pinned ? memory.pinned_allocator() : ort::default_allocator()) {
  if (manner.flushes_l2 && manner.stream == nullptr) {
    throw std::invalid_argument("only CUDA's L2 cache can be flushed");
  }
  std::map<std::vector<std::pair<std::string, Shape>>, std::size_t> by_shapes;
  for (const InputSet& set : sets) {
    std::vector<std::pair<std::string, Shape>> shapes;
    for (const FeedRecipe& feed : set) {
      if (feed.sequence || feed.map || feed.tensors.front().type == ElementType::kString) {
        throw std::invalid_argument("input '" + feed.name + "' is no tensor of numbers");
      }
      shapes.emplace_back(feed.name, feed.tensors.front().shape);
    }
    const auto [place, is_new] = by_shapes.try_emplace(shapes, buffers_.size());
    if (is_new) buffers_.push_back(make_buffers(session, set));
    places_.push_back(place->second);
  }
}

FixedCaller::Buffers FixedCaller::make_buffers(const ort::Session& session,
                                               const InputSet& set) const {
  Buffers buffers;
  for (const FeedRecipe& feed : set) {
    const TensorRecipe& tensor = feed.tensors.front();
    const OrtMemoryInfo* place = memory_->of_input(feed.name);
    Input& input = buffers.inputs.emplace_back();
    input.bytes = byte_size(tensor.type, element_count(tensor.shape));
    if (!ort::is_on_device(place)) continue;
    input.on_device = make_tensor(memory_->allocator_for(place), tensor.type, tensor.shape);
    if (manner_.is_pinned) input.pinned = make_tensor(host_allocator_, tensor.type, tensor.shape);
  }
  buffers.host_outputs.resize(output_names_.size());
  buffers.binding = ort::create<OrtIoBinding>(api().CreateIoBinding, session_);
  buffers.options = session.make_run_options();
  if (manner_.captures) {
    const std::string graph = std::to_string(buffers_.size());
    check(api().AddRunConfigEntry(buffers.options.get(), "gpu_graph_id", graph.c_str()));
  }
  if (manner_.stream != nullptr) {
    check(api().AddRunConfigEntry(buffers.options.get(), "disable_synchronize_execution_providers",
                                  "1"));
  }
  return buffers;
}

std::vector<std::string> FixedCaller::part_names() const {
  if (manner_.stream == nullptr) return {"enqueue"};
  if (!manner_.copies) return {"enqueue", "compute"};
  return {"enqueue", "compute", "h2d", "d2h"};
}

void FixedCaller::get_ready() {
  Buffers& buffers = buffers_[places_[current_]];
  if (!buffers.has_outputs) release_outputs(current_);
  if (buffers.staged_set != current_) stage(buffers);
  if (manner_.flushes_l2) manner_.stream->flush_l2();
}

void FixedCaller::stage(Buffers& buffers) {
  const std::vector<Feed>& feeds = feeds_[current_];
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const Input& input = buffers.inputs[i];
    if (input.pinned && input.bytes > 0) {
      std::memcpy(data_of(input.pinned.get()), data_of(feeds[i].value()), input.bytes);
    }
  }
  // An older runtime does not report which inputs it reads on the host. Binding copies those inputs
  // back from the device, so their values must be uploaded first.
  if (!manner_.copies || !ort::has_newer_api()) {
    upload(buffers);
    wait(buffers);
  }
  for (std::size_t i = 0; i < feeds.size(); ++i) {
    const OrtValue* on_device = buffers.inputs[i].on_device.get();
    const OrtValue* value = on_device != nullptr ? on_device : feeds[i].value();
    check(api().BindInput(buffers.binding.get(), feeds[i].name().c_str(), value));
  }
  buffers.staged_set = current_;
}

ort::Status FixedCaller::run() {
  Buffers& buffers = buffers_[places_[current_]];
  if (manner_.copies) {
    mark(Stream::kStart);
    upload(buffers);
  }
  mark(Stream::kUploaded);
  const std::int64_t start = platform::now_ns();
  const ort::Status status =
      api().RunWithBinding(session_, buffers.options.get(), buffers.binding.get());
  parts_[kEnqueue] = platform::now_ns() - start;
  if (status != nullptr) return status;
  mark(Stream::kComputed);
  bool has_read_back = false;
  if (manner_.copies) {
    has_read_back = download(buffers, buffers.host_outputs, host_allocator_, false);
    mark(Stream::kDownloaded);
  }
  if (manner_.stream != nullptr || !has_read_back) wait(buffers);
  return nullptr;
}

void FixedCaller::finish(ort::Status status) {
  check(status);
  if (const Stream* stream = manner_.stream) {
    parts_[kCompute] = stream->ns_between(Stream::kUploaded, Stream::kComputed);
    if (manner_.copies) {
      parts_[kCopyIn] = stream->ns_between(Stream::kStart, Stream::kUploaded);
      parts_[kCopyOut] = stream->ns_between(Stream::kComputed, Stream::kDownloaded);
    }
  }
  if (manner_.captures) return;
  for (const std::size_t i : fresh_outputs_) {
    check(api().BindOutputToDevice(buffers_[places_[current_]].binding.get(), output_names_[i],
                                   memory_->of_output(i)));
  }
}

void FixedCaller::upload(const Buffers& buffers) const {
  for (std::size_t i = 0; i < buffers.inputs.size(); ++i) {
    const Input& input = buffers.inputs[i];
    if (!input.on_device || input.bytes == 0) continue;
    const OrtValue* source = input.pinned ? input.pinned.get() : feeds_[current_][i].value();
    if (manner_.stream != nullptr) {
      manner_.stream->upload(data_of(input.on_device.get()), data_of(source), input.bytes);
    } else {
      check(memory_->copy(source, input.on_device.get()));
    }
  }
}

bool FixedCaller::download(const Buffers& buffers, std::vector<ort::Handle<OrtValue>>& targets,
                           OrtAllocator* allocator, bool with_host_outputs) const {
  const std::vector<ort::Handle<OrtValue>> outputs = ort::bound_outputs(buffers.binding.get());
  bool has_read_back = false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool is_on_device = ort::is_on_device(memory_->of_output(i));
    if (!is_on_device && !with_host_outputs) continue;
    const auto type_shape = ort::type_and_shape(outputs[i].get());
    if (!targets[i] || ort::type_and_shape(targets[i].get()) != type_shape) {
      targets[i] = make_tensor(allocator, type_shape.first, type_shape.second);
    }
    const std::size_t bytes = byte_size(type_shape.first, element_count(type_shape.second));
    if (bytes == 0) continue;
    has_read_back = has_read_back || is_on_device;
    if (!is_on_device) {
      std::memcpy(data_of(targets[i].get()), data_of(outputs[i].get()), bytes);
    } else if (manner_.stream != nullptr) {
      manner_.stream->download(data_of(targets[i].get()), data_of(outputs[i].get()), bytes);
    } else {
      check(memory_->copy(outputs[i].get(), targets[i].get()));
    }
  }
  return has_read_back;
}

void FixedCaller::mark(Stream::Mark mark) const {
  if (manner_.stream != nullptr) manner_.stream->mark(mark);
}

void FixedCaller::wait(const Buffers& buffers) const {
  if (manner_.stream != nullptr) {
    manner_.stream->wait();
  } else {
    check(memory_->wait(buffers.binding.get()));
  }
}

void FixedCaller::take_state(const State& /*state*/) {
  throw std::logic_error("state cannot be fed back over fixed buffers");
}

// A captured graph always writes to the output buffers of its first run, so those are never
// released.
void FixedCaller::release_outputs(std::size_t set) {
  Buffers& buffers = buffers_[places_[set]];
  if (manner_.captures && buffers.has_outputs) return;
  for (std::size_t i = 0; i < output_names_.size(); ++i) {
    check(api().BindOutputToDevice(buffers.binding.get(), output_names_[i], memory_->of_output(i)));
  }
  buffers.has_outputs = true;
}

Probe FixedCaller::probe_current() {
  Probe result;
  check(timed_run(result.ns));
  const Buffers& buffers = buffers_[places_[current_]];
  result.outputs.resize(output_names_.size());
  download(buffers, result.outputs, ort::default_allocator(), true);
  wait(buffers);
  release_outputs(current_);
  return result;
}

}  // namespace ortbench
