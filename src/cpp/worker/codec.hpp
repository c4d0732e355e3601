// Between protocol messages and the core's records.
#pragma once

#include "loop/caller.hpp"
#include "worker/message.hpp"

namespace ortbench {

ort::Pairs read_pairs(const Reader& message, std::string_view key);
ort::SessionSettings read_settings(const Reader& request);
std::vector<InputSet> read_input_sets(const Reader& request);

Writer describe_device(const ort::Device& device);
Writer describe_port(const ort::Port& port);
// Kind, type, shape and count of non-finite elements; the contents too on request.
Writer describe_value(OrtValue* value, bool with_contents);

}  // namespace ortbench
