// A file that is opened before the job starts, and written after it ends.
#pragma once

#include <sys/stat.h>

#include <cstdio>
#include <string>
#include <string_view>

namespace amulet::detail {

/// Opening early reports a bad path before the job has spent its time. The file's old contents stay
/// until the first `write`. Errors name the flag and the path.
class OutputFile {
 public:
  /// `first_byte` is how the output will begin. Throws Error for an existing file that begins
  /// otherwise, which is probably not an earlier run's output.
  OutputFile(std::string_view flag, std::string path, char first_byte);
  /// Removes the file if it was made here and never written.
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void refuse_if_same(const OutputFile& other) const;
  void write(std::string_view text);
  void close();

 private:
  [[noreturn]] void fail() const;

  std::string flag_;
  std::string path_;
  std::FILE* file_ = nullptr;
  struct stat status_{};
  bool created_ = false;
  bool replaces_ = false;  ///< It is a plain file, and no standard stream goes to it.
  bool written_ = false;
};

}  // namespace amulet::detail
