// The seam between a PE and whatever carries its bytes.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "amulet/runtime/machine/shared_bytes.hpp"

namespace amulet {

using Duration = std::chrono::nanoseconds;

namespace detail {

/// The first bytes of every bundle belong to the transport.
inline constexpr std::size_t kBundlePrefix = 16;
/// No bundle is longer, prefix included. Over TCP, Open MPI sends up to 64 KiB without asking
/// first.
inline constexpr std::size_t kBundleBytes = std::size_t{56} * 1024;

/// What a transport moves as one. Packets may overtake each other.
struct Packet {
  int from = 0;
  /// The prefix and then records, aligned to 16. Once it is sent, it is the receiver's alone.
  SharedBytes bundle;
  /// Payloads of any size and number, empty ones too. They are never copied within a process, and
  /// arrive from another aligned to 64.
  std::vector<SharedBytes> parts;

  std::size_t size() const {
    std::size_t total = bundle.size();
    for (const SharedBytes& part : parts) total += part.size();
    return total;
  }
};

/// Zero-filled memory that one PE writes and another reads.
struct RingSpace {
  int peer = 0;                                    ///< The PE at the other end.
  std::byte* data = nullptr;                       ///< Aligned to 64.
  std::size_t capacity = 0;                        ///< A power of two, at least 16 KiB.
  std::atomic<std::uint64_t>* consumed = nullptr;  ///< Starts at 0, alone in its cache line.
};

/// Work on other PEs' messages.
struct Relaying {
  std::uint64_t runs = 0;     ///< Passed on whole.
  std::uint64_t parcels = 0;  ///< Given to a strategy one by one.
  std::uint64_t bytes = 0;    ///< Copied.
};

/// One PE's endpoint. No call blocks. Only that PE's thread calls it, but see `takes_any_thread`.
class Transport {
 public:
  virtual ~Transport() = default;

  /// Takes `packet` for another PE. Flow control is the caller's job.
  virtual void send(int pe, Packet packet) = 0;
  /// Whether the progress thread too may send to `pe`, while the PE is in a method.
  virtual bool takes_any_thread(int /*pe*/) const { return false; }
  /// Makes progress, and fills `packet` if one has arrived. An empty poll allocates nothing.
  virtual bool receive(Packet& packet) = 0;

  /// Takes one of the rings into `pe`, if the two share memory and one is still free. The caller
  /// asks once for each peer: at first contact if `ring_for_all()`, else when traffic is steady.
  virtual std::optional<RingSpace> claim_ring(int pe) = 0;
  /// The next ring into this PE that a peer has claimed. Cheap enough to call on every poll.
  virtual std::optional<RingSpace> accept_ring() = 0;
  /// Whether each PE has as many rings as it has peers that share its memory.
  virtual bool ring_for_all() const = 0;

  /// Whether small messages to `pe` can go by a ring.
  virtual bool shares_memory_with(int /*pe*/) const { return false; }
  /// How many PEs take turns on each of the CPUs that this one may use; at least 1.
  virtual double pes_per_cpu() const { return 1; }

  /// Has the PE take a step soon, if it is idle. Any thread may call it.
  virtual void wake() {}

  /// Time since the machine started: steady, or modelled. Hosts agree to within a round trip.
  virtual Duration now() = 0;
  /// What `now` reads in a simulation, and otherwise null.
  virtual Duration* modelled_clock() { return nullptr; }
  /// These two move a modelled clock on by the cost of work just done.
  void spend(Duration work) {
    if (Duration* clock = modelled_clock(); clock != nullptr && work.count() > 0) *clock += work;
  }
  virtual void spend_relaying(const Relaying& /*work*/) {}
};

}  // namespace detail
}  // namespace amulet
