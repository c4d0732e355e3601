// Between protocol messages and the core's records.
#pragma once

#include "program/program.hpp"
#include "runner/message.hpp"

namespace ortbench {

using Sessions = std::vector<std::unique_ptr<ort::Session>>;

ort::Pairs read_pairs(const Reader& message, std::string_view key);
ort::SessionSettings read_settings(const Reader& request);
std::vector<StepRecipe> read_steps(const Reader& request, const Sessions& sessions);

Writer describe_device(const ort::Device& device);
Writer describe_port(const ort::Port& port);
// Kind, type, shape and count of non-finite elements; the contents too on request.
Writer describe_value(OrtValue* value, bool with_contents);

}  // namespace ortbench
