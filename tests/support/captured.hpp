// Captures what a test's own process writes.
#pragma once

#include <doctest/doctest.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <string>

namespace test {

/// What `action` writes to `stream`.
inline std::string captured(std::FILE* stream, const std::function<void()>& action) {
  std::FILE* file = std::tmpfile();
  std::fflush(stream);
  const int original = dup(fileno(stream));
  dup2(fileno(file), fileno(stream));
  action();
  std::fflush(stream);
  dup2(original, fileno(stream));
  close(original);
  std::string text(lseek(fileno(file), 0, SEEK_END), 0);
  REQUIRE(std::fseek(file, 0, SEEK_SET) == 0);
  text.resize(std::fread(text.data(), 1, text.size(), file));
  std::fclose(file);
  return text;
}

}  // namespace test
