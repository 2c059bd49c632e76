// Times methods, counts elements' messages, and lists both for a balancing.
#include "amulet/runtime/balance/meter.hpp"

#include <algorithm>
#include <chrono>

#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/migration.hpp"

namespace amulet::detail {
namespace {

/// The part of a measurement that outlasts a balancing, so that one straight after is not blind.
constexpr double kCarriedOver = 0.25;
/// A pair that has faded below this many messages is forgotten.
constexpr double kFaintestTalk = 0.01;
/// Past this, a PE notes no new pairs until some have faded.
constexpr std::size_t kMostTalks = std::size_t{1} << 20;

std::uint64_t number_of(const Key& key) { return key.is_number() ? key.number() : hash_value(key); }

bool holds_elements(const Collection& collection) {
  return collection.spec.kind == CollectionKind::array;
}

std::uint64_t name_at(const Collection& collection, const Key& key) {
  return site_name(collection.locations->id, number_of(key));
}

/// The first three coordinates of an index that is a number or lies in a dense shape.
Position position_of_index(const Object& object) {
  const Shape shape = object.identity().shape;
  if (!shape) return {object.key.is_number() ? static_cast<double>(object.key.number()) : 0};
  Position position;
  std::uint64_t rest = object.key.number();
  for (std::size_t axis = shape.extents().size(); axis-- > 0; rest /= shape.extents()[axis]) {
    if (axis < 3) position[axis] = static_cast<double>(rest % shape.extents()[axis]);
  }
  return position;
}

}  // namespace

void LoadSample::merge(const LoadSample& other) {
  load += other.load;
  speed += other.speed;
  measured += other.measured;
  longest = std::max(longest, other.longest);
  longest_run = std::max(longest_run, other.longest_run);
  most_elements = std::max(most_elements, other.most_elements);
  most_migrated_bytes = std::max(most_migrated_bytes, other.most_migrated_bytes);
}

Meter::Meter(Pe& pe, Measuring what, std::function<void()> on_due)
    : pe_(pe),
      on_due_(std::move(on_due)),
      seconds_per_tick_(1e-9 / pe.scheduler.ticks_per_nanosecond()) {
  if (what == Measuring::nothing) return;
  pe.scheduler.observe(*this, what == Measuring::time ? kEnds : kEnds | kAddresses);
}

void Meter::set_speed(double speed) {
  speed_ = speed;
  load_per_tick_ = speed * seconds_per_tick_;
}

void Meter::ended(const Context& context, Ticks start, Ticks time) {
  // Main, constructors and migration hooks say nothing of the work to come.
  if (context.actor == nullptr || context.method->kind >= HandlerKind::object_class) return;
  method_ended(context, start, time);
}

void Meter::method_ended(const Context& context, Ticks /*start*/, Ticks time) {
  auto& object = static_cast<Object&>(*context.actor);
  const double load = load_per_tick_ * static_cast<double>(time);
  if (!holds_elements(static_cast<const Collection&>(*object.owner))) [[unlikely]] {
    background_ += load;
  } else if (object.rare == nullptr) [[unlikely]] {
    return measure_first_run(context, time);
  } else {
    object.rare->settings.measured += load;
    if (object.pins == 0) object.rare->came_free = true;
  }
  until_clock_ -= time;
  if (until_clock_ <= 0) [[unlikely]] {
    look_at_clock();
  }
}

[[gnu::noinline]] void Meter::measure_first_run(const Context& context, Ticks time) {
  static_cast<Object*>(context.actor)->extras();
  method_ended(context, 0, time);
}

/// The system's clock is dear, so on a real machine it is read after each 20 µs of methods.
[[gnu::noinline]] void Meter::look_at_clock() {
  longest_run_ = std::max(longest_run_, -until_clock_);
  until_clock_ = pe_.process.simulated ? 0 : static_cast<Ticks>(20e-6 / seconds_per_tick_);
  if (due == Duration::max() || pe_.transport.now() < due) return;
  due = Duration::max();
  on_due_();
}

void Meter::addressed(std::uint64_t collection, std::span<const Key> keys, std::size_t bytes) {
  const Object* sender = running_object(pe_);
  if (sender == nullptr) return;
  const Collection& own = collection_of(*sender);
  const Collection* target = own.all.find(collection);
  if (target == nullptr || !holds_elements(own) || !holds_elements(*target)) return;
  const std::uint64_t from = name_at(own, sender->key);
  for (const Key& key : keys) {
    const std::pair pair(from, name_at(*target, key));
    if (pair.second == from || (talks_.size() >= kMostTalks && !talks_.contains(pair))) continue;
    Volume& volume = talks_[pair];
    volume.messages += 1;
    volume.bytes += static_cast<double>(bytes);
  }
}

/// Returns nothing unless `object` is the first of its site.
std::optional<SiteLoad> Meter::survey_site(Object& object, bool patient) {
  const Locations& locations = *collection_of(object).locations;
  SiteLoad site{.array = locations.id,
                .index = number_of(object.key),
                .pe = pe_.rank,
                .slot = surveyed_.size(),
                .position = position_of_index(object)};
  bool is_placed = false;
  bool first = true;
  bool stubborn = false;
  for (const Collection* collection : locations.members) {
    Object* member = collection->find(object.key);
    if (member == nullptr) continue;
    if (std::exchange(first, false) && member != &object) return std::nullopt;
    withdraw_advice(*member);
    if (Extras* extras = member->rare) {
      site.load += extras->settings.load.value_or(extras->settings.measured);
      extras->settings.measured *= kCarriedOver;
      if (extras->position && !std::exchange(is_placed, true)) site.position = *extras->position;
      stubborn |= !std::exchange(extras->came_free, false) && member->pins != 0;
    }
  }
  const Mobility mobility = mobility_of(object);
  if (mobility == Mobility::fixed || (mobility == Mobility::busy && !patient)) {
    site.state = SiteLoad::State::pinned;
  } else if (stubborn && mobility != Mobility::looping) {
    site.state = SiteLoad::State::long_running;
  }
  surveyed_.push_back({object.identity().id, object.key, site.load});
  return site;
}

PeLoad Meter::survey(bool patient, bool with_talks) {
  PeLoad found{.pe = pe_.rank, .speed = speed_, .background = background_};
  background_ *= kCarriedOver;
  longest_run_ = 0;
  migrated_before_ = pe_.collections->migrated_bytes;
  surveyed_.clear();
  for (const auto& [id, collection] : pe_.collections->known()) {
    if (!holds_elements(*collection)) continue;
    for (Object* object : collection->residents()) {
      if (const auto site = survey_site(*object, patient)) found.sites.push_back(*site);
    }
  }
  for (auto& [pair, volume] : talks_) {
    if (with_talks) found.edges.push_back({pair.first, pair.second, volume.messages, volume.bytes});
    volume = {volume.messages * kCarriedOver, volume.bytes * kCarriedOver};
  }
  erase_if(talks_, [](const auto& talk) { return talk.second.messages < kFaintestTalk; });
  return found;
}

LoadSample Meter::sample(double kept) {
  LoadSample own{.load = background_,
                 .speed = speed_,
                 .measured = background_,
                 .longest_run = seconds_per_tick_ * static_cast<double>(longest_run_),
                 .most_migrated_bytes = pe_.collections->migrated_bytes - migrated_before_};
  background_ *= kept;
  longest_run_ = static_cast<Ticks>(kept * static_cast<double>(longest_run_));
  for (const auto& [id, collection] : pe_.collections->known()) {
    if (!holds_elements(*collection)) continue;
    own.most_elements += collection->residents().size();
    for (const Object* object : collection->residents()) {
      if (object->rare == nullptr) continue;
      Extras::Settings& settings = object->rare->settings;
      own.load += settings.load.value_or(settings.measured);
      own.measured += settings.measured;
      settings.measured *= kept;
    }
  }
  own.longest = own.load / speed_;
  return own;
}

Object* Meter::surveyed(std::uint64_t slot) const {
  const Collection* collection = pe_.collections->find(surveyed_[slot].collection);
  return collection == nullptr ? nullptr : collection->find(surveyed_[slot].key);
}

}  // namespace amulet::detail
