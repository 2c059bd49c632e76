// How an optional layer adds its flags to a program, and its services to a job.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "amulet/runtime/messages/at_load.hpp"

namespace amulet::detail {

class Machine;
class Pe;
struct Outcome;

/// Thrown by a flag that asks for this text to be printed, in place of a run.
struct Help : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Flag {
  std::string_view name;
  std::string_view value;  ///< What +help calls it. Empty if the flag takes none.
  std::string_view help;
  /// Throws an Error that ends the sentence "+flag needs ...".
  std::function<void(std::string_view value)> apply;
};

/// For `Flag::apply`.
std::uint64_t flag_number(std::string_view text, std::uint64_t least, std::uint64_t most);
/// 1M or more, with an optional K, M, G or T.
std::uint64_t flag_bytes(std::string_view text);

/// One is made for each job, in each process, and outlives the job's PEs.
class Extension {
 public:
  virtual ~Extension() = default;

  /// They write into this object, and do nothing else.
  virtual std::vector<Flag> flags() { return {}; }
  /// Collective. If it throws, it must do so in every process, and the job does not start.
  virtual void prepare(Machine& /*machine*/) {}
  /// Before the PE first runs, with `current_pe` set.
  virtual void equip(Pe& /*pe*/) {}
  /// Collective, once the job has ended. It may throw an Error, which fails the job.
  virtual void finish(Machine& /*machine*/, std::span<const std::unique_ptr<Pe>> /*pes*/,
                      const Outcome& /*outcome*/) {}
};

using MakeExtension = std::unique_ptr<Extension> (*)();

/// A header that amulet.hpp includes has this called by `at_load`. A second call does nothing.
void register_extension(MakeExtension make);
std::vector<std::unique_ptr<Extension>> make_extensions();

}  // namespace amulet::detail
