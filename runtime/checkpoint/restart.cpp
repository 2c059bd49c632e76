// The +restart flag, and SIGUSR1.
#include "amulet/runtime/checkpoint/restart.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <tuple>

#include "amulet/runtime/checkpoint/checkpoint.hpp"
#include "amulet/runtime/checkpoint/folder.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

constinit std::atomic<bool> signalled = false;
constinit bool program_checkpoints = false;

void note_request(int /*signal*/) { signalled = true; }

void decline_request(int /*signal*/) {
  constexpr std::string_view kText =
      "amulet: SIGUSR1 asks for a checkpoint, but this program takes none; it runs on\n";
  const int interrupted_errno = errno;
  std::ignore = ::write(STDERR_FILENO, kText.data(), kText.size());
  errno = interrupted_errno;
}

/// A request to save the work never destroys it. So the handler also stays after the job, when the
/// signal would kill a process that is about to succeed.
void handle_stop_signal(bool is_first_process) {
  struct sigaction present{};
  ::sigaction(SIGUSR1, nullptr, &present);
  if (!program_checkpoints && present.sa_handler != SIG_DFL) return;
  struct sigaction action{};
  action.sa_handler = !program_checkpoints && is_first_process ? &decline_request : &note_request;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGUSR1, &action, nullptr);
}

class RestartExtension final : public Extension {
 public:
  std::vector<Flag> flags() override {
    return {{"+restart", "FOLDER", "go on from the checkpoint in this folder",
             [this](std::string_view value) {
               if (value.empty()) throw Error("a folder");
               folder_ = value;
             }}};
  }

  /// The counters are needed before `restore`, since the program may create objects first.
  void prepare(Machine& machine) override {
    handle_stop_signal(machine.first_pe() == 0);
    if (folder_.empty()) return;
    if (machine.first_pe() == 0) {
      try {
        const OpenManifest open(folder_);
        found_ = {open.paths.id, open.manifest.counters, {}};
      } catch (const std::exception& error) {
        found_.error = error.what();
      }
    }
    found_ = unpack<Found>(machine.broadcast(pack(found_)));
    if (!found_.error.empty()) {
      throw Error(fmt::format("cannot restore from {}: {}", folder_, found_.error));
    }
  }

  void equip(Pe& pe) override {
    if (folder_.empty()) return;
    auto& restart = pe.service<Restart>();
    restart.stage = Restart::Stage::due;
    restart.folder = folder_;
    restart.id = found_.id;
    pe.replies.begin_run(std::max(pe.replies.run(), found_.counters.restarts + 1), true);
    pe.collections->inherit(found_.counters.collections, found_.counters.chares, true);
  }

  void finish(Machine& /*machine*/, std::span<const std::unique_ptr<Pe>> pes,
              const Outcome& outcome) override {
    signalled = false;
    if (folder_.empty() || outcome.code != 0) return;
    if (pes.front()->service<Restart>().stage == Restart::Stage::due) {
      throw Error("+restart had no effect, because the program never called restore");
    }
  }

 private:
  struct Found {
    std::uint64_t id = 0;
    stored::Counters counters;
    std::string error;
  };

  std::string folder_;
  Found found_;
};

}  // namespace

bool stop_requested() { return signalled; }

void note_checkpointing() { program_checkpoints = true; }

std::unique_ptr<Extension> make_restart_extension() { return std::make_unique<RestartExtension>(); }

}  // namespace amulet::detail
