// Environment variables that start with STAND_IN_ script the stand-ins.
#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

inline std::string scripted(const std::string& name, const char* usual = "") {
  const char* value = std::getenv(("STAND_IN_" + name).c_str());
  return value == nullptr ? usual : value;
}

inline bool is_failing(const std::string& function) {
  return scripted("FAILING").find(function) != std::string::npos;
}

inline void note(const std::string& line) {
  std::ofstream(scripted("LOG", "/dev/null"), std::ios::app) << line + "\n";
}
