// Slices and splits parcels.
#include "amulet/comlib/parcel.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstring>

#include "amulet/pup/error.hpp"

namespace amulet::detail {

void PeList::add(int pe, const Bytes* note) {
  if (note != nullptr) notes.push_back(*note);
  Run& last = more.empty() ? first : more.back();
  if (last.count == 1) last.stride = pe - last.start;
  if (last.count == 0 || pe != last.start + (last.count * last.stride)) return add({pe, 1, 1});
  ++last.count;
  ++size;
}

void PeList::add(const Run& run) {
  if (run.count <= 0) return;
  (size == 0 ? first : more.emplace_back()) = run;
  size += run.count;
}

void PeList::add_slice(const PeList& other, int from, int count) {
  if (!other.notes.empty()) {
    notes.insert(notes.end(), other.notes.begin() + from, other.notes.begin() + from + count);
  }
  for (std::size_t i = 0; count > 0; ++i) {
    const Run& run = i == 0 ? other.first : other.more[i - 1];
    const int skipped = std::min(from, run.count);
    const int taken = std::min(count, run.count - skipped);
    add({run.start + (skipped * run.stride), run.stride, taken});
    from -= skipped;
    count -= taken;
  }
}

int PeList::at(int position) const {
  const Run* run = &first;
  for (std::size_t next = 0; position >= run->count; run = &more[next++]) position -= run->count;
  return run->start + (position * run->stride);
}

int PeList::find(int pe) const {
  if (size != 0 && first.start == pe) return 0;
  int position = 0;
  for (std::size_t i = 0; i <= more.size(); ++i) {
    const Run& run = i == 0 ? first : more[i - 1];
    const int steps = (pe - run.start) / run.stride;
    if (steps >= 0 && steps < run.count && run.start + (steps * run.stride) == pe) {
      return position + steps;
    }
    position += run.count;
  }
  return -1;
}

}  // namespace amulet::detail

namespace amulet::comlib {

std::vector<int> Parcel::destinations() const {
  std::vector<int> all;
  all.reserve(count());
  pes_.each([&](int pe, const Bytes* /*note*/) { all.push_back(pe); });
  return all;
}

Parcel Parcel::slice(int from, int count) const {
  if (from < 0 || count < 0 || count > pes_.size - from) {
    throw Error("a strategy asked for a slice that lies outside its parcel's destinations");
  }
  Parcel part(envelope_, {});
  part.pes_.add_slice(pes_, from, count);
  return part;
}

std::vector<std::pair<int, Parcel>> Parcel::groups(const std::function<int(int)>& hop_of) const {
  std::vector<std::pair<int, Parcel>> all;
  boost::unordered_flat_map<int, std::size_t> positions;
  pes_.each([&](int pe, const Bytes* note) {
    const auto [known, added] = positions.try_emplace(hop_of(pe), all.size());
    if (added) all.emplace_back(known->first, Parcel(envelope_, {}));
    all[known->second].second.pes_.add(pe, note);
  });
  return all;
}

std::vector<SharedBytes> Parcel::payload() const {
  const detail::Body& body = envelope_.message.body;
  std::vector<SharedBytes> pieces{detail::keep_bytes(body.bytes, body.owner)};
  pieces.insert(pieces.end(), body.parts.begin(), body.parts.end());
  return pieces;
}

Parcel Parcel::with_payload(std::span<const SharedBytes> pieces) const {
  if (pieces.empty()) throw Error("a parcel's payload has at least one piece, which may be empty");
  Parcel changed = *this;
  changed.envelope_.message.body = {pieces[0].bytes(), owner_of(pieces[0]), pieces.subspan(1)};
  changed.envelope_.arriving = false;
  return changed;
}

SharedBytes join(std::span<const SharedBytes> slices) {
  std::size_t size = 0;
  bool adjacent = true;
  for (const SharedBytes& slice : slices) {
    adjacent = adjacent && owner_of(slice) == owner_of(slices[0]) &&
               slice.data() == slices[0].data() + size;
    size += slice.size();
  }
  if (size == 0) return {};
  if (adjacent) return detail::keep_bytes({slices[0].data(), size}, owner_of(slices[0]));
  SharedBytes whole = detail::allocate_bytes(size);
  std::byte* out = detail::writable(whole);
  for (const SharedBytes& slice : slices) out = std::ranges::copy(slice.bytes(), out).out;
  return whole;
}

}  // namespace amulet::comlib
