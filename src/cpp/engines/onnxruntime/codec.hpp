// Converts between protocol messages and this engine's structs.
#pragma once

#include "engines/onnxruntime/generation.hpp"
#include "engines/onnxruntime/replay.hpp"
#include "engines/onnxruntime/single_call.hpp"
#include "runner/inputs.hpp"

namespace ortbench {

using Sessions = std::vector<std::unique_ptr<ort::Session>>;

ort::Pairs read_pairs(const Reader& message, std::string_view key);
ort::SessionSettings read_settings(const Reader& request);
// Reads an index, and throws unless it is in [0, count).
std::size_t read_index(const Reader& message, std::string_view key, std::size_t count);
GenerationRecipe read_generation(const Reader& message, const Sessions& sessions);
ReplayRecipe read_replay(const Reader& message, const Sessions& sessions);
SingleCallRecipe read_single_call(const Reader& request, const ort::Session& session);

Writer describe_device(const ort::Device& device);
Writer describe_port(const ort::Port& port);
// Describes a value's kind, type, shape and number of non-finite elements, and optionally its
// contents.
Writer describe_value(OrtValue* value, bool with_contents);

}  // namespace ortbench
