// Commits a checkpoint by renaming its manifest, after everything that it names is on disk.
#include "amulet/runtime/checkpoint/folder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <random>
#include <string_view>
#include <system_error>

namespace amulet::detail {
namespace {

namespace fs = std::filesystem;

std::string manifest_path(const std::string& folder) { return fs::path(folder) / "manifest"; }

std::string file_name(std::uint64_t id, std::uint32_t writer) {
  if (writer == stored::Header::kManifest) return fmt::format("amulet-{:016x}.draft", id);
  return fmt::format("amulet-{:016x}.{}", id, writer);
}

/// The header that a file of this name has, if a checkpoint could have written it.
std::optional<stored::Header> header_for(std::string_view name) {
  constexpr std::string_view kPrefix = "amulet-";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  stored::Header header;
  const char* dot = std::from_chars(name.begin() + kPrefix.size(), name.end(), header.id, 16).ptr;
  if (dot != name.end()) std::from_chars(dot + 1, name.end(), header.writer);
  if (name != file_name(header.id, header.writer)) return std::nullopt;
  return header;
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder, error)) return;
  if (folder.has_relative_path()) make_folder(folder.parent_path());
  const bool made = fs::create_directory(folder, error);
  if (error) throw Error(fmt::format("cannot create {}: {}", folder.string(), error.message()));
  if (made) Descriptor(folder.parent_path(), O_RDONLY | O_DIRECTORY).sync();
}

CheckpointPaths new_paths(const std::string& folder) {
  if (folder.empty()) throw Error("the folder's name is empty");
  const fs::path whole = fs::absolute(folder);
  make_folder(whole);
  std::random_device device;
  return {whole, std::uniform_int_distribution<std::uint64_t>()(device)};
}

}  // namespace

std::string CheckpointPaths::part_path(std::uint32_t pe) const {
  return fs::path(folder) / file_name(id, pe);
}

OpenManifest::OpenManifest(const std::string& folder)
    : file(manifest_path(folder)), paths{fs::absolute(folder), file.id()} {
  std::uint64_t size = 0;
  file.read(std::as_writable_bytes(std::span(&size, 1)));
  Unpacker unpacker(file, size);
  unpacker | manifest;
  unpacker.expect_end();
}

Draft::Draft(const std::string& folder)
    : paths_(new_paths(folder)), folder_(paths_.folder, O_RDONLY | O_DIRECTORY) {
  // A file system that has no locks goes without.
  if (::flock(folder_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("another job is writing a checkpoint there");
  }
  const std::string path = manifest_path(paths_.folder);
  std::optional<stored::Header> present;
  if (fs::exists(fs::symlink_status(path))) {
    present = Descriptor(path, O_RDONLY).header();
    if (!present) throw Error(path + " is not a checkpoint's; move it, or use another folder");
  }
  // What a killed job left may be filling the disk.
  clear_away([&](std::uint64_t id) { return !present || id != present->id; });
}

Draft::~Draft() {
  if (!committed_) clear_away([&](std::uint64_t id) { return id == paths_.id; });
}

void Draft::commit(const stored::Manifest& manifest,
                   const std::function<void(Packer&)>& pack_state) {
  for (const stored::Part& part : manifest.parts) {
    try {
      const FileReader visible(paths_.part_path(part.pe), &part, paths_.id);
    } catch (const Error& error) {
      throw Error(fmt::format("{}; every host must see the same folder", error.what()));
    }
  }
  const std::string draft = paths_.part_path(stored::Header::kManifest);
  {
    FileWriter file(draft, {.id = paths_.id});
    file.pack([&](Packer& packer) {
      packer | std::uint64_t{packed_size(manifest)} | manifest;
      pack_state(packer);
    });
    file.finish();
  }
  folder_.sync();
  if (std::rename(draft.c_str(), manifest_path(paths_.folder).c_str()) != 0) {
    folder_.fail("replace the manifest in");
  }
  committed_ = true;
  folder_.sync();
  clear_away([&](std::uint64_t id) { return id != paths_.id; });
}

/// A file is ours if its name and its header agree, or if it was cut off before it had a header.
void Draft::clear_away(const std::function<bool(std::uint64_t id)>& stale) const noexcept {
  std::error_code error;
  for (fs::directory_iterator each(paths_.folder, error);
       !error && each != fs::directory_iterator(); each.increment(error)) {
    try {
      const std::optional<stored::Header> named = header_for(each->path().filename().string());
      if (!named || !stale(named->id) || !fs::is_regular_file(each->symlink_status())) continue;
      const auto found = Descriptor(each->path(), O_RDONLY).header();
      if (found ? found->id == named->id && found->writer == named->writer
                : each->file_size() == 0) {
        fs::remove(each->path());
      }
    } catch (const std::exception&) {
      continue;  // The checkpoint is no worse for a file that stays, and the next one tries again.
    }
  }
}

}  // namespace amulet::detail
