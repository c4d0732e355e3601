// Reads the recipe of a generation or a replay from a `bind` request.
#include "engines/onnxruntime/codec.hpp"

namespace ortbench {
namespace {

constexpr std::int64_t kMaxTokens = 1U << 24U;

std::vector<SlotPort> read_ports(const Reader& call, std::string_view key, std::size_t slots) {
  std::vector<SlotPort> ports;
  for (const Reader& port : call.messages(key)) {
    ports.push_back({port.text("name"), read_index(port, "slot", slots)});
  }
  return ports;
}

PassRecipe read_pass(const Reader& pass, const Sessions& sessions, std::size_t slots) {
  PassRecipe recipe;
  for (const Reader& input : pass.messages("input")) {
    recipe.inputs.push_back({TokenInput::role_named(input.text("role")),
                             element_type(input.integer("type")), input.integers("shape"),
                             read_index(input, "slot", slots)});
  }
  for (const Reader& call : pass.messages("call")) {
    const std::size_t number = read_index(call, "session", sessions.size());
    recipe.calls.push_back({sessions[number].get(), number, read_ports(call, "input", slots),
                            read_ports(call, "output", slots)});
  }
  return recipe;
}

}  // namespace

GenerationRecipe read_generation(const Reader& message, const Sessions& sessions) {
  GenerationRecipe recipe;
  recipe.sessions = sessions.size();
  for (const Reader& slot : message.messages("slot")) {
    SlotRecipe& each = recipe.slots.emplace_back();
    if (slot.has("start")) each.start = read_feed(Reader(slot.bytes("start")));
    each.is_shared = slot.has_flag("shared");
    each.is_cache = slot.has_flag("cache");
    each.grows = slot.has_flag("grows");
  }
  const auto pass = [&](std::string_view key) {
    return read_pass(Reader(message.bytes(key)), sessions, recipe.slots.size());
  };
  recipe.encoder = pass("encoder");
  recipe.first = pass("first");
  recipe.later = pass("later");
  for (const Reader& sequence : message.messages("sequence")) {
    recipe.sequences.push_back(sequence.integers("ids"));
  }
  recipe.depth = message.integer("depth", 0, kMaxTokens);
  recipe.prompt = message.integer("prompt", 1, kMaxTokens);
  recipe.tokens = message.integer("tokens", 1, kMaxTokens);
  recipe.piece = message.integer("piece", 1, kMaxTokens);
  recipe.returns_logits = message.has_flag("returns_logits");
  recipe.returns_prompt_logits = message.has_flag("returns_prompt_logits");
  return recipe;
}

ReplayRecipe read_replay(const Reader& message, const Sessions& sessions) {
  ReplayRecipe recipe;
  recipe.sessions = sessions.size();
  recipe.order = message.integers("order");
  recipe.pauses_ns = message.integers("pauses");
  recipe.captured = message.integers("captured");
  for (const Reader& adapter : message.messages("adapter")) {
    InputSet& feeds = recipe.adapters.emplace_back();
    for (const Reader& feed : adapter.messages("feed")) feeds.push_back(read_feed(feed));
  }
  for (const Reader& call : message.messages("call")) {
    RecordedCall& each = recipe.calls.emplace_back();
    each.session_number = read_index(call, "session", sessions.size());
    each.session = sessions[each.session_number].get();
    for (const Reader& feed : call.messages("feed")) each.feeds.push_back(read_feed(feed));
    each.outputs = call.texts("output");
    each.run_config = read_pairs(call, "run_config");
    each.adapters = call.integers("adapters");
  }
  return recipe;
}

}  // namespace ortbench
