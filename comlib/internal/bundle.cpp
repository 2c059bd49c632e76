// How parcels are laid out in a bundle.
//
// Each starts on a multiple of 8 with a header, and within a scope a ticket. Unless it is plain,
// the rest of its envelope and its destinations follow. Then comes its body, aligned to 16 if over
// 8 bytes. A large body travels in the parts instead.
#include <algorithm>
#include <cstring>
#include <utility>

#include "amulet/comlib/internal/instance.hpp"

namespace amulet::detail {
namespace {

struct ParcelHeader {
  static constexpr std::uint32_t kExtended = 0x80;
  static constexpr std::uint32_t kScoped = 0x40;

  std::uint64_t target;
  std::uint32_t index_and_flags;
  HandlerId handler;
  std::uint16_t body_size;
  std::int32_t destination;
  std::int32_t origin;
};

struct ParcelExtension {
  std::uint64_t head_size;
  std::int32_t priority;
  std::int32_t upstream;
  std::uint32_t runs;
  std::uint32_t notes;
  std::uint32_t parts;
  std::uint32_t body_is_part;
};

constexpr std::size_t body_start(std::size_t offset, std::size_t body_size) {
  return offset + padding_at(offset, body_size > 8 ? 16 : 8);
}

/// Sizes or packs what follows the header of a parcel that is not plain.
void write_extension(auto& p, const Envelope& envelope, const PeList& pes, bool body_is_part) {
  const Message& message = envelope.message;
  p | ParcelExtension{message.head.size(),
                      message.priority,
                      envelope.upstream,
                      static_cast<std::uint32_t>(pes.more.size()),
                      static_cast<std::uint32_t>(pes.notes.size()),
                      static_cast<std::uint32_t>(message.body.parts.size()),
                      body_is_part};
  p.raw(message.head.data(), message.head.size());
  p | pes.first;
  for (const PeList::Run& run : pes.more) p | run;
  for (const Bytes note : pes.notes) {
    p | std::uint64_t{note.size()};
    p.raw(note.data(), note.size());
  }
}

void read_extension(Unpacker& p, std::span<const SharedBytes>& parts, Envelope& envelope,
                    PeList& pes) {
  ParcelExtension extension{};
  p | extension;
  Message& message = envelope.message;
  message.priority = extension.priority;
  envelope.upstream = extension.upstream;
  message.head = {p.borrow(extension.head_size), extension.head_size};
  for (std::uint64_t i = 0; i <= extension.runs; ++i) {
    PeList::Run run;
    p | run;
    pes.add(run);
  }
  for (std::uint32_t i = 0; i < extension.notes; ++i) {
    std::uint64_t size = 0;
    p | size;
    pes.notes.emplace_back(p.borrow(size), size);
  }
  const std::size_t taken = std::size_t{extension.parts} + extension.body_is_part;
  if (taken > parts.size()) throw Error("a strategy's transmission lacks one of its parts");
  message.body.parts = parts.first(extension.parts);
  if (extension.body_is_part != 0) {
    message.body.bytes = parts[extension.parts].bytes();
    message.body.owner = owner_of(parts[extension.parts]);
  }
  parts = parts.subspan(taken);
}

}  // namespace

void read_parcels(const Body& body, std::vector<comlib::Parcel>& parcels) {
  Unpacker p(body.bytes);
  std::span<const SharedBytes> parts = body.parts;
  const auto offset = [&] { return body.bytes.size() - p.remaining(); };
  while (p.remaining() != 0) {
    ParcelHeader header{};
    p.raw(&header, sizeof header);
    Envelope envelope{
        .message = {.handler = header.handler,
                    .index = header.index_and_flags >> 8,
                    .target = header.target,
                    .from = header.origin},
        .flags = static_cast<std::uint8_t>(header.index_and_flags & (ParcelHeader::kScoped - 1)),
        .arriving = true};
    if ((header.index_and_flags & ParcelHeader::kScoped) != 0) {
      p.raw(&envelope.message.ticket, sizeof(Ticket));
    }
    PeList pes;
    if ((header.index_and_flags & ParcelHeader::kExtended) != 0) {
      read_extension(p, parts, envelope, pes);
    } else {
      pes.add({header.destination, 1, 1});
    }
    p.borrow(body_start(offset(), header.body_size) - offset());
    if (header.body_size != 0) {
      envelope.message.body.bytes = {p.borrow(header.body_size), header.body_size};
      p.borrow(padding_at(header.body_size, 8));
    }
    parcels.emplace_back(envelope, std::move(pes));
  }
}

}  // namespace amulet::detail

namespace amulet::comlib {

Bundle::Bundle(Bundle&& other) noexcept : channel_(other.channel_) { *this = std::move(other); }

Bundle& Bundle::operator=(Bundle&& other) noexcept {
  std::swap(channel_, other.channel_);
  std::swap(buffer_, other.buffer_);
  std::swap(parts_, other.parts_);
  std::swap(used_, other.used_);
  std::swap(part_bytes_, other.part_bytes_);
  std::swap(count_, other.count_);
  std::swap(priority_, other.priority_);
  return *this;
}

void Bundle::add(const Parcel& parcel) {
  using detail::ParcelHeader;
  if (parcel.count() == 0) return;
  const detail::Envelope& envelope = envelope_of(parcel);
  const detail::PeList& pes = pes_of(parcel);
  const detail::Message& message = envelope.message;
  const bool body_is_part = message.body.bytes.size() > detail::kInlineBytes;
  const Bytes body = body_is_part ? Bytes() : message.body.bytes;
  const bool extended = body_is_part || pes.size != 1 || !pes.notes.empty() ||
                        message.priority != 0 || !message.head.empty() ||
                        !message.body.parts.empty() || envelope.upstream >= 0;
  detail::Sizer extension;
  if (extended) detail::write_extension(extension, envelope, pes, body_is_part);
  const std::size_t header_end =
      used_ + sizeof(ParcelHeader) + (message.ticket ? sizeof message.ticket : 0);
  const std::size_t front_end = header_end + extension.size();
  const std::size_t start = detail::body_start(front_end, body.size());
  const std::size_t end = start + body.size() + detail::padding_at(body.size(), 8);
  std::byte* out = reserve(end);

  const ParcelHeader header{message.target,
                            (message.index << 8) | envelope.flags |
                                (extended ? ParcelHeader::kExtended : 0) |
                                (message.ticket ? ParcelHeader::kScoped : 0),
                            message.handler,
                            static_cast<std::uint16_t>(body.size()),
                            pes.first.start,
                            message.from};
  std::memcpy(out + used_, &header, sizeof header);
  if (message.ticket) {
    std::memcpy(out + used_ + sizeof header, &message.ticket, sizeof message.ticket);
  }
  const std::size_t held_before = buffer_.size() + part_bytes_;
  if (extended) {
    detail::Packer packer(out + header_end, extension.size());
    detail::write_extension(packer, envelope, pes, body_is_part);
    parts_.insert(parts_.end(), message.body.parts.begin(), message.body.parts.end());
    if (body_is_part) parts_.push_back(keep_bytes(message.body.bytes, message.body.owner));
    part_bytes_ += message.body.size() - body.size();
  }
  std::ranges::copy(body, out + start);
  used_ = end;

  detail::Instance& instance = channel_->instance;
  if (count_++ == 0 && instance.held_bundles++ == 0) instance.holding.emplace(instance.pe.outbox);
  instance.held.add(buffer_.size() + part_bytes_ - held_before);
  priority_ = std::min(priority_, message.priority);
}

std::byte* Bundle::reserve(std::size_t end) {
  if (end > buffer_.size()) {
    constexpr std::size_t kSmallest = 128;
    SharedBytes larger = detail::allocate_bytes(std::max({end, 2 * buffer_.size(), kSmallest}));
    std::copy_n(buffer_.data(), used_, detail::writable(larger));
    const std::size_t more = larger.size() - buffer_.size();
    buffer_ = std::move(larger);
    channel_->instance.held.add(more);
  }
  return detail::writable(buffer_);
}

void Bundle::clear() noexcept {
  detail::Instance& instance = channel_->instance;
  instance.held.remove(buffer_.size() + part_bytes_);
  if (count_ != 0 && --instance.held_bundles == 0) instance.holding.reset();
  priority_ = 0;
  buffer_ = {};
  parts_.clear();
  used_ = part_bytes_ = count_ = 0;
}

}  // namespace amulet::comlib
