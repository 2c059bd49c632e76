// The memory of a bundle, and how messages are laid out in it.
//
// A bundle is a list of runs. A run is a header and then records, laid out as in any lane, that
// have one origin and one destination. So a sender packs into it in place, a relay copies it whole,
// and the scheduler runs methods straight from it. Any other parcel, such as a multicast or a large
// message, is a run of its own kind: its destinations, and then its one record.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "amulet/comlib/parcel.hpp"
#include "amulet/runtime/machine/lane.hpp"

namespace amulet::detail {

class Instance;

struct RunHeader {
  static constexpr std::int32_t kWholeParcel = -1;

  std::int32_t destination = 0;
  std::int32_t origin = 0;
  std::uint32_t bytes = 0;  ///< That follow.
  std::uint32_t count : 24 = 0;
  std::uint32_t flags : 8 = 0;  ///< An Envelope's.
};

/// A run where it lies.
struct RecordRun {
  /// The first of `bundle`'s, which it removes. Throws if that is malformed.
  static RecordRun take(Bytes& bundle);
  /// Appends a parcel for each message, which views the run. It removes those of `parts` that it
  /// uses.
  void read_parcels(std::span<const SharedBytes>& parts,
                    std::vector<comlib::Parcel>& parcels) const;

  RunHeader header;
  Bytes contents;
};

/// Views the first of `records`, and removes it.
Message take_record(Bytes& records, int origin);

/// As a Lane it is the open run, and `peer` is that run's destination, or -1. While it holds
/// memory, the job is not quiescent.
class BundleBuffer : public Lane {
 public:
  explicit BundleBuffer(Instance& instance) : instance_(&instance) {}
  BundleBuffer(const BundleBuffer&) = delete;
  BundleBuffer& operator=(const BundleBuffer&) = delete;
  ~BundleBuffer() { clear(); }

  Instance& instance() const { return *instance_; }
  /// Neither may have an open run.
  void swap(BundleBuffer& other) noexcept;

  /// Makes the lane one for PE `to`, with `room`, and no more than a bundle of `most` bytes allows.
  void open_run(int to, std::size_t room, std::size_t most);
  /// Ends the open run, if there is one, and only then counts its messages.
  void seal() {
    if (peer >= 0) seal_run();
  }
  void add(const RecordRun& run);
  /// Copies a small parcel, and shares the memory of a large one.
  void add(const comlib::Parcel& parcel);
  void note_priority(int priority) { priority_ = std::min(priority_, priority); }
  void clear() noexcept;

  /// In bytes, as it would travel.
  std::size_t size() const { return used() + part_bytes_; }
  /// These three need it sealed. The priority is its most urgent message's, if that is under 0.
  std::uint64_t count() const { return count_; }
  int priority() const { return priority_; }
  Body body() const { return {{memory_.data(), used()}, owner_of(memory_), parts_}; }

 private:
  static constexpr std::size_t kNoRun = SIZE_MAX;

  std::size_t used() const { return cursor - memory_.data(); }
  RunHeader& last_run() const {
    return *reinterpret_cast<RunHeader*>(writable(memory_) + last_run_);
  }
  void reserve(std::size_t more) {
    if (used() + more + record::kHeaderBytes > memory_.size()) grow(more);
  }
  void grow(std::size_t more);
  void begin_run(const RunHeader& header, std::size_t room);
  void seal_run();
  void add_record(const Envelope& envelope, int destination);
  void add_whole(const Envelope& envelope, const PeList& pes);

  Instance* instance_;
  SharedBytes memory_;
  std::vector<SharedBytes> parts_;
  std::size_t last_run_ = kNoRun;  ///< The offset of its header.
  std::size_t part_bytes_ = 0;
  std::size_t usual_size_ = 0;  ///< What it held when it was last cleared.
  std::uint64_t count_ = 0;
  int priority_ = 0;
};

}  // namespace amulet::detail
