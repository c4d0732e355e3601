// The stand-ins are controlled by environment variables whose names start with STAND_IN_.
#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

inline std::string scripted(const std::string& name, const char* fallback = "") {
  const char* value = std::getenv(("STAND_IN_" + name).c_str());
  return value == nullptr ? fallback : value;
}

inline bool is_failing(const std::string& function) {
  return scripted("FAILING").find(function) != std::string::npos;
}

inline void note(const std::string& line) {
  std::ofstream(scripted("LOG", "/dev/null"), std::ios::app) << line + "\n";
}
