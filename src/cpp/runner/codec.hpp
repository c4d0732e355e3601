// Between protocol messages and the core's records.
#pragma once

#include "nvidia/monitor.hpp"
#include "program/generation.hpp"
#include "program/replay.hpp"
#include "program/steps.hpp"
#include "runner/message.hpp"

namespace ortbench {

using Sessions = std::vector<std::unique_ptr<ort::Session>>;

ort::Pairs read_pairs(const Reader& message, std::string_view key);
ort::SessionSettings read_settings(const Reader& request);
// A place among `count` things.
std::size_t read_index(const Reader& message, std::string_view key, std::size_t count);
FeedRecipe read_feed(const Reader& message);
GenerationRecipe read_generation(const Reader& message, const Sessions& sessions);
ReplayRecipe read_replay(const Reader& message, const Sessions& sessions);
std::vector<StepRecipe> read_steps(const Reader& request, const Sessions& sessions);

Writer describe_device(const ort::Device& device);
Writer describe_gpu(const nvidia::Reading& reading);
Writer describe_port(const ort::Port& port);
// Kind, type, shape and count of non-finite elements; the contents too on request.
Writer describe_value(OrtValue* value, bool with_contents);

}  // namespace ortbench
