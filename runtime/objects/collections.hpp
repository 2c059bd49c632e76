// The collections that a PE knows, and the messages that came before theirs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "amulet/runtime/objects/collection.hpp"
#include "amulet/runtime/objects/object_settings.hpp"
#include "amulet/runtime/objects/request_queue.hpp"

namespace amulet::detail {

class Collections final : public Service, public Actors {
 public:
  explicit Collections(Pe& pe, const ObjectSettings& settings = {});

  /// Null for one that this PE has yet to add. It becomes the PE's `last_collection`.
  [[gnu::always_inline]] const KnownCollection* known_by_id(std::uint64_t id) {
    if (pe_.outbox.last_collection.id != id) [[unlikely]] {
      const KnownCollection* found = by_id_.find(id);
      if (found == nullptr) return nullptr;
      pe_.outbox.last_collection = *found;
    }
    return &pe_.outbox.last_collection;
  }

  [[gnu::always_inline]] Collection* find(std::uint64_t id) {
    const KnownCollection* known = known_by_id(id);
    return known != nullptr ? known->collection : add_if_chares(id);
  }

  /// The collection that `message.target` names. If it is still to come, the message is run again
  /// when it has; if it has been destroyed, the message is dropped.
  Collection* collection_for(const Message& message) {
    Collection* collection = find(message.target);
    if (collection == nullptr) [[unlikely]] {
      park(message.target, message);
    }
    return collection;
  }
  /// The same for the locations that a family of bound arrays shares.
  Locations* locations_for(const Message& message);
  void park(std::uint64_t id, const Message& message);
  /// Calls `action` once the collection has come, and at once with null if it has been destroyed.
  /// Until then, the `bytes` that it holds count as backlog.
  void when_known(std::uint64_t id, std::function<void(Collection*)> action, std::size_t bytes = 0);
  bool was_destroyed(std::uint64_t id) const;

  /// An id that no PE has used or will.
  std::uint64_t new_id();
  /// The serial of this PE's last id.
  std::uint32_t created() const { return created_; }
  /// Leaves the serials up to `serial`, of every PE, and the chares' keys under `chares` to earlier
  /// jobs. Unless this job is `restarting`, nothing of theirs will come back.
  void inherit(std::uint32_t serial, std::uint64_t chares, bool restarting);
  std::uint32_t inherited() const { return inherited_; }
  bool is_of_earlier_job(std::uint64_t id) const;
  /// Throws unless `id` is that of a collection, destroyed or not, that this job may have.
  void expect_of_this_job(std::uint64_t id) const;
  /// Those collections of earlier runs that have not been added by now were destroyed.
  void end_inheritance() { inheritance_ended_ = true; }
  /// The array that it is bound to, if any, must be known.
  Collection& add(CollectionSpec spec);
  /// Lets in what was waiting for a collection, now that its first objects are made.
  void open(std::uint64_t id);
  /// From now on, refuses the messages for a collection that has no objects left anywhere.
  void refuse_messages(std::uint64_t id);
  /// Forgets a collection that has no objects left anywhere.
  void remove(std::uint64_t id);
  /// Fails a call to a destroyed array. For a send it warns, and keeps a count for a deadlock
  /// report.
  void return_to_sender(const Message& message);
  /// In order of id.
  const std::map<std::uint64_t, std::unique_ptr<Collection>>& known() const { return known_; }

  std::string name_of(const Actor& actor) const override;
  void unpinned(Actor& actor) override;

  RequestQueue requests;
  ObjectBuilder* builder = nullptr;  ///< While a constructor runs.
  std::uint64_t spawned = 0;      ///< This PE's next lone chare has the key spawned * PEs + rank.
  std::uint64_t first_chare = 0;  ///< Lower keys are of an earlier job's chares.
  std::uint64_t migrated_bytes = 0;  ///< Of all the sites that have left this PE.
  /// Set during a restore. Inserts wait here, as an index may belong to an element yet to be read.
  std::optional<MessageStore> inserts_after_restore;

 private:
  struct Parked {
    std::vector<std::function<void(Collection*)>> actions;
    Charge for_actions;
    MessageStore messages;
  };

  Collection* add_if_chares(std::uint64_t id);
  void prepare_report() override;
  void report(std::vector<std::string>& lines) override;
  void close() override;

  CodeTable<KnownCollection> by_id_;
  Pe& pe_;
  ObjectSettings settings_;
  std::map<std::uint64_t, std::unique_ptr<Collection>> known_;
  std::unordered_map<std::uint64_t, std::weak_ptr<Locations>> families_;
  std::unordered_map<std::uint64_t, Parked> parked_;
  /// By creator. Its collections come in order, so an earlier one that is not known was destroyed.
  std::unordered_map<int, std::uint32_t> last_added_;
  std::map<HandlerId, std::uint64_t> undeliverable_;
  std::uint32_t created_ = 0;
  std::uint32_t inherited_ = 0;
  bool inheritance_ended_ = false;
  bool restarting_ = false;
};

/// An id's creating PE, and its position among that PE's creations, from 1.
inline int creator_of(std::uint64_t id) { return static_cast<int>((id >> 32) & 0x7fffff); }
inline std::uint32_t serial_of(std::uint64_t id) { return static_cast<std::uint32_t>(id); }

/// Tells of a message that nobody awaits and that will never run, once for each method.
void warn_of_dropped(const Handler& method);

/// The object whose code is running, or null.
inline Object* running_object(const Pe& pe) {
  return static_cast<Object*>(pe.scheduler.context().actor);
}

}  // namespace amulet::detail
