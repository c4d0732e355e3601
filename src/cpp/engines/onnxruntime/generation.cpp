#include "engines/onnxruntime/generation.hpp"

#include <algorithm>
#include <stdexcept>

#include "tensor/greedy.hpp"

namespace ortbench {
namespace {

using ort::api;

// The indices of a sample's parts. From kFirstSession on, there is one part for the time spent in
// each session.
enum Part : std::uint8_t { kEncoder, kFirstToken, kDecode, kFirstSession };

}  // namespace

Generation::Generation(const GenerationRecipe& recipe,
                       const std::vector<std::unique_ptr<ort::DeviceMemory>>& memories,
                       const nvidia::Stream* stream)
    : recipe_(&recipe), stream_(stream), slots_(recipe.slots.size()), sequences_(recipe.sequences) {
  if (sequences_.empty() || recipe.first.calls.empty()) {
    throw std::invalid_argument("a generation needs a sequence and a decoder");
  }
  for (auto& sequence : sequences_) {
    if (static_cast<std::int64_t>(sequence.size()) < recipe.depth + recipe.prompt) {
      throw std::invalid_argument("a sequence is shorter than its prompt");
    }
    sequence.resize(static_cast<std::size_t>(recipe.depth + recipe.prompt + recipe.tokens));
  }
  chosen_.resize(sequences_.size() * static_cast<std::size_t>(recipe.tokens));
  slots_.at(GenerationRecipe::kLogitsSlot).is_read_here = stream == nullptr;
  encoder_.recipe = &recipe.encoder;
  first_.recipe = &recipe.first;
  later_.recipe = &recipe.later;
  for (Pass* pass : {&encoder_, &first_, &later_}) {
    for (const CallRecipe& call : pass->recipe->calls) {
      const auto* memory = memories.empty() ? nullptr : memories.at(call.session_number).get();
      const SlotCall& slot_call = pass->calls.emplace_back(call, memory);
      for (std::size_t i = 0; memory != nullptr && i < call.outputs.size(); ++i) {
        allocate_on_device(call.outputs[i].slot, slot_call.memory_of(i), *call.session);
      }
    }
  }
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const SlotRecipe& slot = recipe.slots[i];
    if (slot.is_shared && !slot.start) throw std::invalid_argument("a shared slot needs a value");
    if (slot.start && !slots_[i].start) slots_[i].start = Feed(*slot.start).release();
    slots_[i].is_shared = slot.is_shared;
  }
  part_names_ = {"encoder", "first_token", "decode"};
  for (std::size_t i = 0; i < recipe.sessions; ++i) {
    part_names_.push_back("session_" + std::to_string(i));
  }
  parts_ns_.resize(part_names_.size());
}

// Allocates a shared slot's buffer on the device. The buffer is left uninitialised, because
// attention never reads a position before it has been written.
void Generation::allocate_on_device(std::size_t slot, const OrtMemoryInfo* memory,
                                    const ort::Session& session) {
  const SlotRecipe& recipe = recipe_->slots[slot];
  if (!recipe.is_shared || !recipe.start || slots_[slot].start || !ort::is_on_device(memory))
    return;
  const TensorRecipe& tensor = recipe.start->tensors.at(0);
  allocators_.push_back(ort::create<OrtAllocator>(api().CreateAllocator, session.handle(), memory));
  slots_[slot].start = ort::create<OrtValue>(api().CreateTensorAsOrtValue, allocators_.back().get(),
                                             tensor.shape.data(), tensor.shape.size(), tensor.type);
}

void Generation::prepare() {
  for (Slot& slot : slots_) slot.latest.reset();
  if (!is_filled_) {
    // Fill the cache once. Later calls do not change these entries, so every run can start from
    // them.
    feed(0, recipe_->depth);
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (recipe_->slots[i].is_cache && slots_[i].latest)
        slots_[i].start = std::move(slots_[i].latest);
      slots_[i].latest.reset();
    }
    is_filled_ = true;
  }
  std::fill(parts_ns_.begin(), parts_ns_.end(), 0);
  const std::size_t needed = steps_ns_.size() + static_cast<std::size_t>(recipe_->tokens);
  if (steps_ns_.capacity() < needed) steps_ns_.reserve(2 * needed);
}

RunStatus Generation::run() {
  const std::int64_t start = platform::now_ns();
  const std::int64_t prompt_end = recipe_->depth + recipe_->prompt;
  run_pass(encoder_, 0, 0);
  if (!encoder_.calls.empty()) parts_ns_[kEncoder] = platform::now_ns() - start;
  feed(recipe_->depth, prompt_end);
  choose(0);
  const std::int64_t first_token_at = platform::now_ns();
  std::int64_t latest = first_token_at;
  for (std::int64_t index = 1; index < recipe_->tokens; ++index) {
    feed(prompt_end + index - 1, prompt_end + index);
    choose(index);
    const std::int64_t now = platform::now_ns();
    steps_ns_.push_back(now - latest);
    latest = now;
  }
  parts_ns_[kFirstToken] = first_token_at - start;
  parts_ns_[kDecode] = latest - first_token_at;
  return nullptr;
}

// Runs the decoder on the tokens at positions [from, to).
void Generation::feed(std::int64_t from, std::int64_t to) {
  if (later_.calls.empty()) {
    if (from < to) run_pass(first_, 0, to);
    return;
  }
  for (std::int64_t past = from; past < to; past += recipe_->piece) {
    run_pass(past == 0 ? first_ : later_, past, std::min(recipe_->piece, to - past));
  }
}

void Generation::run_pass(Pass& pass, std::int64_t past, std::int64_t count) {
  // Release the previous logits first, so that their memory can be reused for the next ones.
  slots_[GenerationRecipe::kLogitsSlot].latest.reset();
  for (const TokenInput& input : pass.recipe->inputs) {
    slots_[input.slot].latest = input.make({&sequences_, past, count});
  }
  for (SlotCall& call : pass.calls) {
    parts_ns_[kFirstSession + call.recipe().session_number] += call.run(slots_);
  }
}

void Generation::choose(std::int64_t index) {
  OrtValue* value = slots_[GenerationRecipe::kLogitsSlot].latest.get();
  if (value == nullptr) throw std::invalid_argument("no call gave logits");
  const auto [type, shape] = ort::type_and_shape(value);
  const std::size_t batch = sequences_.size();
  const std::size_t count = element_count(shape);
  const auto vocab_size = static_cast<std::size_t>(shape.empty() ? 0 : shape.back());
  if (count == 0 || vocab_size == 0 || count % (batch * vocab_size) != 0) {
    throw std::runtime_error("the logits have no row for each item of the batch");
  }
  const char* logits = static_cast<char*>(ort::get<void*>(api().GetTensorMutableData, value));
  std::size_t rows = count / batch / vocab_size;
  if (index == 0) first_logit_rows_ = static_cast<std::int64_t>(rows);
  const std::size_t kept_rows =
      is_probe_ && index == 0 && recipe_->returns_prompt_logits ? rows : 1;
  if (slots_[GenerationRecipe::kLogitsSlot].is_on_device) {
    logits = download_rows(logits, byte_size(type, rows * vocab_size),
                           byte_size(type, kept_rows * vocab_size));
    rows = kept_rows;
  }
  const auto position = static_cast<std::size_t>(recipe_->depth + recipe_->prompt + index);
  for (std::size_t item = 0; item < batch; ++item) {
    const char* last_row = logits + byte_size(type, ((item + 1) * rows * vocab_size) - vocab_size);
    const auto token = static_cast<std::int64_t>(greatest_place(type, last_row, vocab_size));
    chosen_[(item * (chosen_.size() / batch)) + static_cast<std::size_t>(index)] = token;
    if (position >= recipe_->sequences[item].size()) sequences_[item][position] = token;
    if (is_probe_)
      non_finite_ += static_cast<std::int64_t>(count_non_finite(type, last_row, vocab_size));
  }
  if (is_probe_ && recipe_->returns_logits) keep_logits(type, logits, rows, vocab_size, kept_rows);
}

// Copies the last `kept_bytes` of each batch item's logits to the host. A prompt's logits can be
// hundreds of megabytes, but choosing a token needs only each item's last row.
const char* Generation::download_rows(const char* logits, std::size_t item_bytes,
                                      std::size_t kept_bytes) {
  downloaded_.resize(sequences_.size() * kept_bytes);
  for (std::size_t item = 0; item < sequences_.size(); ++item) {
    const char* end = logits + ((item + 1) * item_bytes);
    stream_->download(&downloaded_[item * kept_bytes], end - kept_bytes, kept_bytes);
  }
  stream_->wait();
  return downloaded_.data();
}

// Copies the last rows of each batch item.
void Generation::keep_logits(ElementType type, const char* logits, std::size_t rows,
                             std::size_t vocab_size, std::size_t kept_rows) {
  const std::size_t batch = sequences_.size();
  const std::vector<std::int64_t> shape{static_cast<std::int64_t>(batch),
                                        static_cast<std::int64_t>(kept_rows),
                                        static_cast<std::int64_t>(vocab_size)};
  auto kept = ort::create<OrtValue>(api().CreateTensorAsOrtValue, ort::default_allocator(),
                                    shape.data(), shape.size(), type);
  char* target = static_cast<char*>(ort::get<void*>(api().GetTensorMutableData, kept.get()));
  const std::size_t bytes = byte_size(type, kept_rows * vocab_size);
  for (std::size_t item = 0; item < batch; ++item) {
    const char* end = logits + byte_size(type, (item + 1) * rows * vocab_size);
    std::copy(end - bytes, end, target + (item * bytes));
  }
  kept_logits_.push_back(std::move(kept));
}

std::int64_t Generation::part_ns(std::size_t part, std::int64_t /*start*/) const {
  return parts_ns_[part];
}

std::vector<std::int64_t> Generation::step_times(std::size_t latest_runs) const {
  const std::size_t wanted = latest_runs * static_cast<std::size_t>(recipe_->tokens - 1);
  const auto count = static_cast<std::ptrdiff_t>(std::min(wanted, steps_ns_.size()));
  return {steps_ns_.end() - count, steps_ns_.end()};
}

std::int64_t Generation::cache_bytes(bool only_growing) const {
  std::size_t total = 0;
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    if (!recipe_->slots[i].is_cache || slots_[i].value() == nullptr) continue;
    if (only_growing && !recipe_->slots[i].grows) continue;
    const auto [type, shape] = ort::type_and_shape(slots_[i].value());
    total += byte_size(type, element_count(shape));
  }
  return static_cast<std::int64_t>(total);
}

Probe Generation::run_probe(std::size_t /*set*/) {
  prepare();
  is_probe_ = true;
  non_finite_ = 0;
  Probe result;
  const std::int64_t start = platform::now_ns();
  finish(run());
  result.ns = platform::now_ns() - start;
  is_probe_ = false;
  const std::vector<std::int64_t> shape{static_cast<std::int64_t>(sequences_.size()),
                                        recipe_->tokens};
  auto tokens = ort::create<OrtValue>(api().CreateTensorAsOrtValue, ort::default_allocator(),
                                      shape.data(), shape.size(), ElementType::kInt64);
  void* data = ort::get<void*>(api().GetTensorMutableData, tokens.get());
  std::copy(chosen_.begin(), chosen_.end(), static_cast<std::int64_t*>(data));
  result.outputs.push_back(std::move(tokens));
  for (auto& logits : kept_logits_) result.outputs.push_back(std::move(logits));
  kept_logits_.clear();
  result.facts = {{"cache_bytes", cache_bytes(false)},
                  {"growing_cache_bytes", cache_bytes(true)},
                  {"first_logit_rows", first_logit_rows_},
                  {"non_finite_logits", non_finite_}};
  return result;
}

}  // namespace ortbench
