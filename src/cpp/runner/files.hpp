// Handlers for the relay's file requests. Any file can be read, but only files below the working
// folder can be changed.
#pragma once

#include "runner/message.hpp"

namespace ortbench::relay {

Writer read_files(const Reader& request);
Writer list_folder(const Reader& request);
Writer describe_file(const Reader& request);
Writer append_to_file(const Reader& request);
Writer move_file(const Reader& request);
Writer remove_files(const Reader& request);

}  // namespace ortbench::relay
