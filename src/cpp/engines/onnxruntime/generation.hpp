// A program in which one sample is a whole greedy generation: the encoder if there is one, the
// prompt, and a fixed number of tokens. It is independent of any model's input and output names,
// since the recipe says which value goes where.
#pragma once

#include <optional>

#include "engines/onnxruntime/program.hpp"
#include "engines/onnxruntime/slot_call.hpp"
#include "engines/onnxruntime/token_inputs.hpp"
#include "nvidia/stream.hpp"

namespace ortbench {

struct SlotRecipe {
  std::optional<FeedRecipe> start;
  bool is_shared = false;
  bool is_cache = false;
  bool grows = false;  // the value grows with each token
};

// The calls that make up one forward pass, and the inputs that are generated for them.
struct PassRecipe {
  std::vector<TokenInput> inputs;
  std::vector<CallRecipe> calls;
};

struct GenerationRecipe {
  static constexpr std::size_t kLogitsSlot = 0;

  std::size_t sessions = 0;
  std::vector<SlotRecipe> slots;
  PassRecipe encoder;  // has no calls if the model has no encoder
  PassRecipe first;    // the decoder pass for an empty cache
  // The decoder pass for a non-empty cache. If it has no calls, the model has no cache, and `first`
  // processes all the tokens at each step.
  PassRecipe later;
  // The tokens of each batch item: `depth` tokens that fill the cache before timing starts, then
  // the prompt, then any forced tokens that are fed instead of the model's own choices.
  std::vector<std::vector<std::int64_t>> sequences;
  std::int64_t depth = 0;
  std::int64_t prompt = 1;
  std::int64_t tokens = 1;
  std::int64_t piece = 1;  // the maximum number of tokens in one call
  // With `returns_logits`, a probe also returns the logits from which each token was chosen. With
  // `returns_prompt_logits` as well, the first token's logits include all the earlier rows that the
  // model returned in the same call.
  bool returns_logits = false;
  bool returns_prompt_logits = false;
};

class Generation final : public SessionProgram {
 public:
  // `memories` has one entry for each session, or is empty if tensors are in host memory. With a
  // stream, the logits also stay on the device. The arguments and the sessions must outlive the
  // generation.
  Generation(const GenerationRecipe& recipe,
             const std::vector<std::unique_ptr<ort::DeviceMemory>>& memories,
             const nvidia::Stream* stream);

  void prepare() override;
  [[nodiscard]] RunStatus run() override;
  [[nodiscard]] std::int64_t part_ns(std::size_t part, std::int64_t start) const override;
  [[nodiscard]] std::vector<std::int64_t> step_times(std::size_t latest_runs) const override;
  void continue_from(std::size_t /*set*/) override { steps_ns_.clear(); }
  // The probe's first output holds the chosen tokens. Any further outputs hold each token's logits.
  Probe run_probe(std::size_t set) override;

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
  void keep_logits(ElementType type, const char* logits, std::size_t rows, std::size_t vocab_size,
                   std::size_t kept_rows);
  [[nodiscard]] std::int64_t cache_bytes(bool only_growing) const;

  const GenerationRecipe* recipe_;
  const nvidia::Stream* stream_;
  std::vector<char> downloaded_;
  std::vector<ort::Handle<OrtAllocator>> allocators_;  // must outlive the shared buffers
  std::vector<Slot> slots_;
  Pass encoder_;
  Pass first_;
  Pass later_;
  std::vector<std::vector<std::int64_t>> sequences_;
  std::vector<std::int64_t> chosen_;  // the chosen tokens, as [batch, tokens]
  bool is_filled_ = false;            // whether the cache holds the first `depth` tokens
  std::vector<std::int64_t> parts_ns_;
  std::vector<std::int64_t> steps_ns_;
  // A timed run uses the logits only to choose tokens. A probe also checks them and may keep them.
  bool is_probe_ = false;
  std::int64_t first_logit_rows_ = 0;
  std::int64_t non_finite_ = 0;
  std::vector<ort::Handle<OrtValue>> kept_logits_;
};

}  // namespace ortbench
