// Where the objects of one collection, or of several bound ones, are.
//
// The objects that share a key form a site, which is on one PE or in flight. Its home PE keeps a
// record only while it is away. A stamp rises with each move, and past all earlier sites of the
// same home. Only the PE where a site arrives tells the home. A message that misses goes to the
// home, which sends it on if it has a higher stamp than the message was last sent by, and else
// holds it. Messages that miss again follow the site a few at a time, so that a long backlog does
// not make each of its moves.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "amulet/runtime/messages/key.hpp"
#include "amulet/runtime/messages/message_store.hpp"
#include "amulet/runtime/objects/directory.hpp"
#include "amulet/runtime/objects/forwarding.hpp"
#include "amulet/runtime/objects/ordering.hpp"
#include "amulet/runtime/objects/placement.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class Collection;

class Locations {
 public:
  Locations(Pe& pe, std::uint64_t id, std::unique_ptr<Placement> placement, std::size_t cache_size);

  int home_of(const Key& key) const { return placement->home_of(key); }

  /// The best guess.
  [[gnu::always_inline]] int where(const Key& key) {
    int pe = 0;
    return directory.find(key.code(), pe) ? pe : look_up(key);
  }

  bool site_is_here(const Key& key) const;
  /// Whether this PE is the home, and knows of no site elsewhere.
  bool is_unclaimed(const Key& key) const;

  /// The sites whose home is this PE, and that are elsewhere or in flight.
  std::vector<Key> away_keys() const {
    std::vector<Key> keys;
    for (const auto& [key, record] : away_) keys.push_back(key);
    return keys;
  }

  /// The site leaves this PE, or is to be founded on another. Returns the stamp that it carries.
  std::uint64_t depart(const Key& key);
  /// A site founded at its home has stamp 0.
  void arrive(const Key& key, std::uint64_t stamp) {
    if (stamp != 0) return arrive_from_afar(key, stamp);
    if (!held_.empty() || !awaiting_arrival_.empty() || !notes_.empty()) release_held(key);
  }
  /// An object has joined the site here, so messages held for it can come.
  void renew(const Key& key);
  /// A checkpoint has the site on this PE. Call `renew` as each of its objects is restored.
  void reclaim(const Key& key);
  /// An object here has been destroyed.
  void vacate(const Key& key);

  /// Deals with a message whose object is not here.
  void redirect(const Message& message, Forwarding forwarding);
  /// Tells the sender of a forwarded message where its object was found.
  void correct_sender(const Forwarding& forwarding);

  void record_move(const Key& key, std::uint64_t stamp, int pe);
  void record_reclaimed(const Key& key, int pe);
  void record_end(const Key& key, std::uint64_t stamp);
  void record_hint(const Key& key, int pe);
  /// Sends the site so many of the batches that await it, and then a probe that asks for twice as
  /// many if the site is still there.
  void follow(const Key& key, std::uint64_t batches);

  const boost::unordered_flat_map<Key, MessageStore>& held() const { return held_; }
  const VacancyNotes& notes() const { return notes_; }
  /// Routes afresh the messages that wait for sites in flight, for when the members change.
  void release_awaiting_arrival();
  /// Removes and returns the held messages for one member.
  std::vector<OwnedMessage> take_held(std::uint64_t collection);
  void report(const Collection& collection, std::vector<std::string>& lines) const;

  /// That of the first collection.
  const std::uint64_t id;
  const std::unique_ptr<Placement> placement;
  Directory directory;  ///< Told of each change to `away_`, `guests_` and `hints_`.
  std::vector<Collection*> members;
  /// If set, it is run eventually after an object whose home is this PE may have ended.
  Deferred* on_loss = nullptr;

 private:
  static constexpr int kInFlight = -1;

  struct Record {
    std::uint64_t stamp;
    int pe;
  };

  void arrive_from_afar(const Key& key, std::uint64_t stamp);
  void see_off_guest(const Key& key);
  int look_up(const Key& key);
  int best_guess(const Key& key) const;
  void release_held(const Key& key);

  Pe& pe_;
  boost::unordered_flat_map<Key, Record> away_;           ///< Sites whose home is here.
  boost::unordered_flat_map<Key, std::uint64_t> guests_;  ///< Stamps of others' sites here.
  boost::unordered_flat_map<Key, int> hints_;
  boost::unordered_flat_map<Key, MessageStore> held_;  ///< Until an insert.
  VacancyNotes notes_;
  /// For sites that are in flight or keep moving: batches of messages, oldest first. While a key is
  /// here, either word of its site or the answer to a probe is on its way.
  boost::unordered_flat_map<Key, std::list<MessageStore>> awaiting_arrival_;
  std::size_t cache_size_;
  std::uint64_t clock_ = 0;  ///< No site that has come home or ended had a higher stamp.
  Forwarding last_corrected_;
  std::uint32_t repeats_ = 0;
};

}  // namespace amulet::detail
