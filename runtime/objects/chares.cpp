// Work stealing along lifelines.
//
// A PE runs its newest seed first, which keeps a recursion depth first, and gives away its oldest.
// A PE that runs out tells the PEs 1, 2, 4... places before it, and then waits without polling;
// each answers once, when it has seeds to spare. All start out waiting, so that a program with no
// chares sends nothing.
#include "amulet/runtime/objects/chares.hpp"

#include <algorithm>
#include <boost/container/devector.hpp>
#include <cstring>
#include <map>
#include <vector>

#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

struct Label {
  std::uint64_t collection;
  std::uint64_t number;
  std::uint64_t stamp;  ///< 0 while it has never left its home.
  int priority;
  HandlerId constructor;
  Ticket ticket;
};

class Seed {
 public:
  [[gnu::always_inline]] Seed(const Label& label, const Body& arguments)
      : label(label), size_(arguments.size()) {
    if (size_ > small_.size()) {
      keep_large(arguments);
    } else if (size_ != 0) {
      std::memcpy(small_.data(), arguments.bytes.data(), size_);
    }
  }

  Body arguments() const { return large_ ? large_->view() : Body{{small_.data(), size_}}; }
  std::size_t footprint() const { return sizeof(Seed) + size_; }

  Label label;

 private:
  [[gnu::noinline]] void keep_large(const Body& arguments) {
    large_ = std::make_unique<OwnedBody>(arguments);
  }

  alignas(kBodyAlignment) std::array<std::byte, SeedCreation::kSmall> small_;
  std::size_t size_;
  std::unique_ptr<OwnedBody> large_;
};

using SeedDeque = boost::container::devector<Seed>;

[[gnu::always_inline]] inline void construct_seed(Pe& pe, const Label& label,
                                                  const Body& arguments) {
  Collection& collection = *pe.collections->find(label.collection);
  const Key key(label.number);
  collection.locations->arrive(key, label.stamp);
  run_in_scope(pe, label.ticket, [&] {
    ObjectBuilder(collection, key, {}, &pe.scheduler.handler(label.constructor))
        .construct_all(arguments);
  });
}

void placed_chare(Pe& pe, const Message& message, const Label& label) {
  construct_seed(pe, label, message.body);
}

void stolen_seed(Pe& pe, const Message& message, const Label& label);
void want_seeds(Pe& pe, const Message& message);

class Seeds final : public Service, SeedQueue, Deferred {
 public:
  explicit Seeds(Pe& pe) : pe_(pe), charge_(pe.outbox, 0) {
    pe.scheduler.seeds = this;
    for (std::int64_t step = 1; step < pe.num_pes; step *= 2) {
      thieves_.push_back(static_cast<int>((pe.rank + step) % pe.num_pes));
    }
  }

  std::uint64_t new_number() { return pe_.collections->spawned++ * pe_.num_pes + pe_.rank; }

  [[gnu::always_inline]] void add(const Label& label, const Body& arguments) {
    SeedDeque& level = label.priority == 0 ? ordinary_ : level_of(label.priority);
    level.emplace_back(label, arguments);
    ++count_;
    charge_.add(level.back().footprint());
  }

  void stole_from(int victim) {
    if (std::ranges::find(victims_, victim) == victims_.end()) victims_.push_back(victim);
  }
  void add_thief(int thief) {
    if (std::ranges::find(thieves_, thief) == thieves_.end()) thieves_.push_back(thief);
  }

  std::uint64_t stamp_for_leaving(const Label& label) {
    if (label.stamp != 0) return label.stamp;
    return pe_.collections->find(label.collection)->locations->depart(Key(label.number));
  }

 private:
  static constexpr std::size_t kMostGiven = 256;

  [[gnu::noinline]] SeedDeque& level_of(int priority) { return prioritized_[priority]; }

  int best_priority() const {
    if (prioritized_.empty()) return 0;
    const int first = prioritized_.begin()->first;
    return ordinary_.empty() ? first : std::min(first, 0);
  }

  [[gnu::always_inline]] Seed take(bool newest) {
    const int priority = best_priority();
    SeedDeque& level = priority == 0 ? ordinary_ : prioritized_.begin()->second;
    Seed seed = std::move(newest ? level.back() : level.front());
    newest ? level.pop_back() : level.pop_front();
    if (priority != 0 && level.empty()) prioritized_.erase(prioritized_.begin());
    charge_.remove(seed.footprint());
    if (--count_ == 0 && !victims_.empty()) pe_.scheduler.eventually(*this);
    return seed;
  }

  bool run_one(int limit) override {
    if (count_ == 0) return false;
    if (!thieves_.empty() && count_ > 1) share();
    if (best_priority() > limit) return false;
    const Seed seed = take(true);
    pe_.scheduler.set_priority(seed.label.priority);
    construct_seed(pe_, seed.label, seed.arguments());
    return true;
  }

  /// Halves the stock for each waiting PE. Under priorities both get every other seed.
  [[gnu::noinline]] void share() {
    for (; !thieves_.empty() && count_ > 1; thieves_.pop_back()) {
      std::vector<Seed> kept;
      for (std::size_t left = std::min(count_ / 2, kMostGiven); left > 0; --left) {
        if (!prioritized_.empty()) kept.push_back(take(false));
        Seed seed = take(false);
        seed.label.stamp = stamp_for_leaving(seed.label);
        post<&stolen_seed>(pe_, thieves_.back(), {.body = seed.arguments()}, seed.label);
      }
      for (const Seed& seed : kept) add(seed.label, seed.arguments());
    }
    pe_.outbox.flush();
  }

  void run() override {
    if (count_ == 0) post_each<&want_seeds>(pe_, std::exchange(victims_, {}), {});
  }

  Pe& pe_;
  Charge charge_;
  SeedDeque ordinary_;
  std::map<int, SeedDeque> prioritized_;
  std::size_t count_ = 0;
  std::vector<int> thieves_;
  std::vector<int> victims_;  ///< Those that no longer count this PE as waiting.
};

void stolen_seed(Pe& pe, const Message& message, const Label& label) {
  auto& seeds = pe.service<Seeds>();
  seeds.stole_from(message.from);
  seeds.add(label, message.body);
}

void want_seeds(Pe& pe, const Message& message) { pe.service<Seeds>().add_thief(message.from); }

[[gnu::noinline]] void place_chare(Pe& here, int pe, Label label, const Body& arguments) {
  if (pe != here.rank) label.stamp = here.service<Seeds>().stamp_for_leaving(label);
  post<&placed_chare>(here, pe, {.priority = label.priority, .body = arguments}, label);
}

}  // namespace

std::uint64_t create_seed(const SeedCreation& creation, const Body& arguments) {
  Pe& here = this_pe();
  if (arguments.size() <= SeedCreation::kSmall) here.outbox.admit();
  auto& seeds = here.service<Seeds>();
  const std::uint64_t number = seeds.new_number();
  // A Label that both branches shared would be stored in pieces and then loaded whole, which
  // stalls.
  const auto label = [&] {
    return Label{creation.class_entry.key | kChareBit,
                 number,
                 0,
                 creation.priority,
                 creation.constructor.id,
                 here.outbox.issue()};
  };
  if (creation.pe) [[unlikely]] {
    check_pe(*creation.pe, "OnPe");
    place_chare(here, *creation.pe, label(), arguments);
  } else {
    seeds.add(label(), arguments);
  }
  return number;
}

}  // namespace amulet::detail
