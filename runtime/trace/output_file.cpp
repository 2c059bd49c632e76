// Opens, checks and writes an output file.
#include "amulet/runtime/trace/output_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "amulet/pup/error.hpp"

namespace amulet::detail {
namespace {

bool same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool is_stream(const struct stat& file, int descriptor) {
  struct stat stream{};
  return fstat(descriptor, &stream) == 0 && same_file(file, stream);
}

int first_byte_of(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return EOF;
  const int first = std::fgetc(file);
  std::fclose(file);
  return first;
}

}  // namespace

OutputFile::OutputFile(std::string_view flag, std::string path, char first_byte)
    : flag_(flag), path_(std::move(path)), created_(lstat(path_.c_str(), &status_) != 0) {
  file_ = std::fopen(path_.c_str(), "ae");
  if (file_ == nullptr) fail();
  fstat(fileno(file_), &status_);
  replaces_ = S_ISREG(status_.st_mode) && !is_stream(status_, STDOUT_FILENO) &&
              !is_stream(status_, STDERR_FILENO);
  if (replaces_ && status_.st_size != 0 && first_byte_of(path_) != first_byte) {
    std::fclose(file_);
    throw Error(fmt::format(
        "{} would overwrite \"{}\", which holds something else; name another file, or remove it",
        flag_, path_));
  }
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (created_ && !written_) std::remove(path_.c_str());
}

void OutputFile::refuse_if_same(const OutputFile& other) const {
  if (!replaces_ || !same_file(status_, other.status_)) return;
  throw Error(fmt::format("{} and {} name the same file, \"{}\"", other.flag_, flag_, path_));
}

void OutputFile::write(std::string_view text) {
  if (!std::exchange(written_, true)) {
    std::fflush(stdout);
    if (replaces_ && ftruncate(fileno(file_), 0) != 0) fail();
  }
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail();
}

void OutputFile::close() {
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail();
}

void OutputFile::fail() const {
  throw Error(fmt::format("{} cannot write \"{}\": {}", flag_, path_, std::strerror(errno)));
}

}  // namespace amulet::detail
