// Writes and reads the runs of a bundle.
#include "amulet/comlib/bundle_buffer.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>
#include <utility>

#include "amulet/comlib/internal/instance.hpp"

namespace amulet::detail {
namespace {

/// Starts a whole parcel. Its destinations and notes follow, padded, and then its record.
struct ParcelFront {
  std::int32_t upstream;
  std::uint32_t more_runs;
  std::uint32_t notes;
  std::uint32_t parts;
};

void write_destinations(auto& p, const ParcelFront& front, const PeList& pes) {
  p | front | pes.first;
  for (const PeList::Run& run : pes.more) p | run;
  for (const Bytes note : pes.notes) {
    p | std::uint64_t{note.size()};
    p.raw(note.data(), note.size());
  }
}

void read_destinations(Unpacker& p, ParcelFront& front, PeList& pes) {
  p | front;
  for (std::uint64_t i = 0; i <= front.more_runs; ++i) {
    PeList::Run run;
    p | run;
    pes.add(run);
  }
  for (std::uint32_t i = 0; i < front.notes; ++i) {
    std::uint64_t size = 0;
    p | size;
    pes.notes.emplace_back(p.borrow(size), size);
  }
}

std::size_t record_bytes(const Message& message) {
  return record::padded(record::body_offset(message) + message.body.bytes.size());
}

}  // namespace

RecordRun RecordRun::take(Bytes& bundle) {
  RecordRun run;
  if (bundle.size() >= sizeof run.header) {
    std::memcpy(&run.header, bundle.data(), sizeof run.header);
  }
  if (bundle.size() < sizeof run.header + run.header.bytes) {
    throw Error("a strategy's transmission is cut short");
  }
  run.contents = bundle.subspan(sizeof run.header, run.header.bytes);
  bundle = bundle.subspan(sizeof run.header + run.header.bytes);
  return run;
}

Message take_record(Bytes& records, int origin) {
  const std::uint64_t word = record::word_at(records.data()).load(std::memory_order_relaxed);
  const Message message = record::Unread{records.data(), word, records.size(), origin}.read();
  records = records.subspan(record::padded(record::size_of(word)));
  return message;
}

void RecordRun::read_parcels(std::span<const SharedBytes>& parts,
                             std::vector<comlib::Parcel>& parcels) const {
  Envelope envelope{.flags = static_cast<std::uint8_t>(header.flags), .arriving = true};
  if (header.destination != RunHeader::kWholeParcel) {
    for (Bytes left = contents; !left.empty();) {
      envelope.message = take_record(left, header.origin);
      parcels.emplace_back(envelope, PeList{.size = 1, .first = {header.destination, 1, 1}});
    }
    return;
  }
  Unpacker p(contents);
  ParcelFront front{};
  PeList pes;
  read_destinations(p, front, pes);
  if (front.parts > parts.size()) throw Error("a strategy's transmission lacks one of its parts");
  const Bytes rest = contents.subspan(record::padded(contents.size() - p.remaining()));
  const std::uint64_t word = record::word_at(rest.data()).load(std::memory_order_relaxed);
  envelope.upstream = front.upstream;
  envelope.message =
      record::Unread{rest.data(), word, rest.size(), header.origin}.read(parts.first(front.parts));
  parts = parts.subspan(front.parts);
  parcels.emplace_back(envelope, std::move(pes));
}

void BundleBuffer::swap(BundleBuffer& other) noexcept {
  std::swap(cursor, other.cursor);
  std::swap(instance_, other.instance_);
  std::swap(memory_, other.memory_);
  std::swap(parts_, other.parts_);
  std::swap(last_run_, other.last_run_);
  std::swap(part_bytes_, other.part_bytes_);
  std::swap(count_, other.count_);
  std::swap(priority_, other.priority_);
}

void BundleBuffer::grow(std::size_t more) {
  constexpr std::size_t kSmallest = 128;
  const std::size_t filled = used();
  // A lane writes one word past its last record.
  const std::size_t need = std::max(filled + more, usual_size_) + record::kHeaderBytes;
  SharedBytes larger = allocate_bytes(std::max({need, 2 * memory_.size(), kSmallest}));
  std::copy_n(memory_.data(), filled, writable(larger));
  if (memory_.empty()) instance_->begin_holding();
  instance_->held.add(larger.size() - memory_.size());
  memory_ = std::move(larger);
  cursor = writable(memory_) + filled;
}

[[gnu::always_inline]] inline void BundleBuffer::begin_run(const RunHeader& header,
                                                           std::size_t room) {
  reserve(sizeof header + room);
  last_run_ = used();
  ::new (cursor) RunHeader(header);
  cursor += sizeof header;
}

void BundleBuffer::open_run(int to, std::size_t room, std::size_t most) {
  room = record::padded(room);
  if (peer == to) {
    reserve(room);
  } else {
    seal();
    begin_run({.destination = to, .origin = instance_->pe.rank, .flags = instance_->round_flags()},
              room);
    peer = to;
  }
  const std::size_t end = std::max(most - std::min(most, part_bytes_), used() + room);
  limit = writable(memory_) + (std::min(end, memory_.size() - record::kHeaderBytes) & ~15UL);
}

void BundleBuffer::seal_run() {
  peer = -1;
  RunHeader& header = last_run();
  const std::byte* const start = memory_.data() + last_run_ + sizeof header;
  std::uint32_t count = 0;
  std::uint64_t bytes = 0;
  for (const std::byte* at = start; at != cursor; ++count) {
    const std::uint64_t word = record::word_at(at).load(std::memory_order_relaxed);
    bytes += record::size_of(word);
    if ((word & record::kFlagMask) != 0) [[unlikely]] {
      bytes -= record::kHeaderBytes * std::popcount(word & (record::kLong | record::kScoped));
    }
    at += record::padded(record::size_of(word));
  }
  header.bytes = static_cast<std::uint32_t>(cursor - start);
  header.count = count;
  count_ += count;
  instance_->count_packed(count, bytes - (count * record::kHeaderBytes));
  if (count != 0) return;
  cursor -= sizeof header;  // The send that opened it threw.
  last_run_ = kNoRun;
}

void BundleBuffer::add(const RecordRun& run) {
  seal();
  begin_run(run.header, run.contents.size());
  std::memcpy(cursor, run.contents.data(), run.contents.size());
  cursor += run.contents.size();
  count_ += run.header.count;
}

void BundleBuffer::add(const comlib::Parcel& parcel) {
  if (parcel.count() == 0) return;
  seal();
  const Envelope& envelope = envelope_of(parcel);
  const PeList& pes = pes_of(parcel);
  const Message& message = envelope.message;
  const bool is_plain = pes.size == 1 && pes.notes.empty() && message.body.parts.empty() &&
                        (envelope.flags & Envelope::kGathers) == 0 &&
                        message.size() <= kInlineBytes;
  is_plain ? add_record(envelope, pes.first.start) : add_whole(envelope, pes);
  ++count_;
  note_priority(message.priority);
}

void BundleBuffer::add_record(const Envelope& envelope, int destination) {
  constexpr std::uint32_t kLongestRun = 1 << 20;
  const Message& message = envelope.message;
  const std::size_t size = record_bytes(message);
  if (last_run_ == kNoRun || last_run().destination != destination ||
      last_run().origin != message.from || last_run().flags != envelope.flags ||
      last_run().bytes > kLongestRun) {
    begin_run({.destination = destination, .origin = message.from, .flags = envelope.flags}, size);
  }
  reserve(size);
  commit(record::write(cursor, message));
  last_run().bytes += size;
  ++last_run().count;
}

void BundleBuffer::add_whole(const Envelope& envelope, const PeList& pes) {
  Message message = envelope.message;
  const std::size_t parts_before = parts_.size();
  const std::uint64_t outside = record::move_outside(message, kInlineBytes, parts_);
  for (const SharedBytes& part : std::span(parts_).subspan(parts_before)) {
    part_bytes_ += part.size();
    instance_->held.add(part.size());
  }
  const ParcelFront front{envelope.upstream, static_cast<std::uint32_t>(pes.more.size()),
                          static_cast<std::uint32_t>(pes.notes.size()),
                          static_cast<std::uint32_t>(parts_.size() - parts_before)};
  Sizer sizer;
  write_destinations(sizer, front, pes);
  const std::size_t size = record::padded(sizer.size()) + record_bytes(message);
  if (size > UINT32_MAX) {
    throw Error("a section is too large for a strategy: its indices pass 4 GB");
  }
  begin_run(
      {RunHeader::kWholeParcel, message.from, static_cast<std::uint32_t>(size), 1, envelope.flags},
      size);
  Packer packer(cursor, sizer.size());
  write_destinations(packer, front, pes);
  cursor += record::padded(sizer.size());
  commit(record::write(cursor, message) | outside);
}

void BundleBuffer::clear() noexcept {
  if (memory_.empty() && parts_.empty()) return;
  instance_->held.remove(memory_.size() + part_bytes_);
  if (!memory_.empty()) instance_->end_holding();
  usual_size_ = used();
  memory_ = {};
  parts_.clear();
  cursor = limit = nullptr;
  peer = -1;
  last_run_ = kNoRun;
  part_bytes_ = count_ = 0;
  priority_ = 0;
}

}  // namespace amulet::detail
