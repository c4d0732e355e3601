// One sample is a whole greedy generation: any encoder, the prompt, and a fixed number of tokens.
// It knows no model's layout: the recipe says which value goes where.
#pragma once

#include <optional>

#include "nvidia/stream.hpp"
#include "program/program.hpp"
#include "program/slot_call.hpp"
#include "program/token_inputs.hpp"

namespace ortbench {

struct SlotRecipe {
  std::optional<FeedRecipe> start;
  bool is_shared = false;
  bool is_cache = false;
  bool grows = false;  // with each token
};

// The calls that take a decoder one step on, with the inputs that are made for them.
struct PassRecipe {
  std::vector<TokenInput> inputs;
  std::vector<CallRecipe> calls;
};

struct GenerationRecipe {
  static constexpr std::size_t kLogitsSlot = 0;

  std::size_t sessions = 0;
  std::vector<SlotRecipe> slots;
  PassRecipe encoder;  // it may have no calls
  PassRecipe first;    // on an empty cache
  PassRecipe later;    // with no calls, there is no cache, and `first` takes all tokens each time
  // For each batch item: `depth` tokens that fill the cache outside the sample, the prompt, and
  // then any tokens that are fed in place of the model's own choices.
  std::vector<std::vector<std::int64_t>> sequences;
  std::int64_t depth = 0;
  std::int64_t prompt = 1;
  std::int64_t tokens = 1;
  std::int64_t piece = 1;  // the most tokens that one call takes
  // A probe also returns the logits from which each token was chosen. With the second flag, those
  // of the first token come with every earlier row that the model gave in the same call.
  bool returns_logits = false;
  bool returns_prompt_logits = false;
};

class Generation final : public Program {
 public:
  // `memories` has one for each session, or none where tensors are in host memory. With a stream,
  // the logits stay on the device too. The arguments and the sessions must outlive the generation.
  Generation(const GenerationRecipe& recipe,
             const std::vector<std::unique_ptr<ort::DeviceMemory>>& memories,
             const nvidia::Stream* stream);

  void prepare() override;
  [[nodiscard]] ort::Status run() override;
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t start) const override;
  [[nodiscard]] std::vector<std::int64_t> step_times(std::size_t latest_runs) const override;
  void continue_from(std::size_t /*set*/) override { steps_ns_.clear(); }
  // Its first output holds the chosen tokens. Any others hold each token's logits.
  Probe probe(std::size_t set) override;

 private:
  struct Pass {
    const PassRecipe* recipe = nullptr;
    std::vector<SlotCall> calls;
  };

  void allocate_on_device(std::size_t slot, const OrtMemoryInfo* memory,
                          const ort::Session& session);
  void run_pass(Pass& pass, std::int64_t past, std::int64_t count);
  void feed(std::int64_t from, std::int64_t to);
  void choose(std::int64_t index);
  const char* download_rows(const char* logits, std::size_t item_bytes, std::size_t kept_bytes);
  void keep_logits(ElementType type, const char* logits, std::size_t rows, std::size_t words,
                   std::size_t kept_rows);
  [[nodiscard]] std::int64_t cache_bytes(bool only_growing) const;

  const GenerationRecipe* recipe_;
  const nvidia::Stream* stream_;
  std::vector<char> downloaded_;
  std::vector<ort::Handle<OrtAllocator>> allocators_;  // they outlive the shared buffers
  std::vector<Slot> slots_;
  Pass encoder_;
  Pass first_;
  Pass later_;
  std::vector<std::vector<std::int64_t>> sequences_;
  std::vector<std::int64_t> chosen_;  // batch item by batch item
  bool is_filled_ = false;            // to the depth
  std::vector<std::int64_t> parts_ns_;
  std::vector<std::int64_t> steps_ns_;
  // Only a probe looks at the logits beyond choosing from them.
  bool is_probe_ = false;
  std::int64_t first_logit_rows_ = 0;
  std::int64_t non_finite_ = 0;
  std::vector<ort::Handle<OrtValue>> kept_logits_;
};

}  // namespace ortbench
