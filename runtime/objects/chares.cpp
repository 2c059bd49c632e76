// Work stealing along lifelines.
//
// A PE runs its newest seed first, which keeps a recursion depth first, and gives away its oldest.
// A PE that runs out tells the PEs 1, 2, 4... places before it, and then waits without polling;
// each answers once, when it has seeds to spare. All start out waiting, so that a program with no
// chares sends nothing.
#include "amulet/runtime/objects/chares.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <vector>

#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

struct Label {
  std::uint64_t collection;
  std::uint64_t number;
  std::uint64_t stamp;  ///< 0 while it has never left its home.
  int priority;
  HandlerId constructor;
};

struct Seed {
  Label label;
  KeptBody arguments;
};

[[gnu::always_inline]] inline void germinate(Pe& pe, const Label& label, const Body& arguments) {
  Collection& collection = *pe.service<Collections>().find(label.collection);
  const Key key(label.number);
  collection.locations->arrive(key, label.stamp);
  Nursery(collection, key, {}, &pe.scheduler.handler(label.constructor)).construct_all(arguments);
}

void placed_chare(Pe& pe, const Message& message, const Label& label) {
  germinate(pe, label, message.body);
}

void stolen_seed(Pe& pe, const Message& message, const Label& label);
void want_seeds(Pe& pe, const Message& message);

class Seeds final : public Service, Reserve, Chore {
 public:
  explicit Seeds(Pe& pe) : pe_(pe) {
    pe.scheduler.set_reserve(*this);
    for (std::int64_t step = 1; step < pe.num_pes; step *= 2) {
      hungry_.push_back(static_cast<int>((pe.rank + step) % pe.num_pes));
    }
  }

  std::uint64_t new_number() {
    return pe_.service<Collections>().spawned++ * pe_.num_pes + pe_.rank;
  }

  [[gnu::always_inline]] void add(const Label& label, KeptBody&& arguments) {
    std::deque<Seed>& level = label.priority == 0 ? ordinary_ : prioritized_[label.priority];
    const std::size_t bytes = sizeof(Seed) + arguments.view().size();
    level.push_back({label, std::move(arguments)});
    ++count_;
    pe_.port.charge(bytes);
  }

  void fed_by(int donor) {
    if (std::ranges::find(donors_, donor) == donors_.end()) donors_.push_back(donor);
  }
  void add_hungry(int thief) {
    if (std::ranges::find(hungry_, thief) == hungry_.end()) hungry_.push_back(thief);
  }

  std::uint64_t stamp_for_leaving(const Label& label) {
    if (label.stamp != 0) return label.stamp;
    return pe_.service<Collections>().find(label.collection)->locations->depart(Key(label.number));
  }

 private:
  static constexpr std::size_t kMostGiven = 256;

  int best_priority() const {
    if (prioritized_.empty()) return 0;
    const int first = prioritized_.begin()->first;
    return ordinary_.empty() ? first : std::min(first, 0);
  }

  [[gnu::always_inline]] Seed take(bool newest) {
    const int priority = best_priority();
    std::deque<Seed>& level = priority == 0 ? ordinary_ : prioritized_.begin()->second;
    Seed seed = std::move(newest ? level.back() : level.front());
    newest ? level.pop_back() : level.pop_front();
    if (priority != 0 && level.empty()) prioritized_.erase(prioritized_.begin());
    pe_.port.refund(sizeof(Seed) + seed.arguments.view().size());
    if (--count_ == 0 && !donors_.empty()) pe_.scheduler.eventually(*this);
    return seed;
  }

  bool run_one(int limit) override {
    if (count_ == 0) return false;
    if (!hungry_.empty() && count_ > 1) share();
    if (best_priority() > limit) return false;
    const Seed seed = take(true);
    pe_.scheduler.set_priority(seed.label.priority);
    germinate(pe_, seed.label, seed.arguments.view());
    return true;
  }

  /// Halves the stock for each waiting PE. Under priorities both get every other seed.
  void share() {
    for (; !hungry_.empty() && count_ > 1; hungry_.pop_back()) {
      std::vector<Seed> kept;
      for (std::size_t left = std::min(count_ / 2, kMostGiven); left > 0; --left) {
        if (!prioritized_.empty()) kept.push_back(take(false));
        Seed seed = take(false);
        seed.label.stamp = stamp_for_leaving(seed.label);
        post<&stolen_seed>(pe_, hungry_.back(), {.body = seed.arguments.view()}, seed.label);
      }
      for (Seed& seed : kept) add(seed.label, std::move(seed.arguments));
    }
    pe_.port.flush();
  }

  void run() override {
    if (count_ == 0) post_each<&want_seeds>(pe_, std::exchange(donors_, {}), {});
  }

  Pe& pe_;
  std::deque<Seed> ordinary_;
  std::map<int, std::deque<Seed>> prioritized_;
  std::size_t count_ = 0;
  std::vector<int> hungry_;
  std::vector<int> donors_;  ///< Those that no longer count this PE as waiting.
};

void stolen_seed(Pe& pe, const Message& message, const Label& label) {
  auto& seeds = pe.service<Seeds>();
  seeds.fed_by(message.from);
  seeds.add(label, KeptBody(message.body));
}

void want_seeds(Pe& pe, const Message& message) { pe.service<Seeds>().add_hungry(message.from); }

}  // namespace

Address spawn_chare(const Handler& class_entry, const Handler& constructor, KeptBody arguments,
                    int priority, std::optional<int> pe) {
  Pe& here = this_pe();
  auto& seeds = here.service<Seeds>();
  Label label{class_entry.key | kChareBit, seeds.new_number(), 0, priority, constructor.id};
  if (pe) {
    check_pe(*pe, "OnPe");
    if (*pe != here.rank) label.stamp = seeds.stamp_for_leaving(label);
    post<&placed_chare>(here, *pe, {.priority = priority, .body = arguments.view()}, label);
  } else {
    seeds.add(label, std::move(arguments));
  }
  return {label.collection, Key(label.number), {}};
}

}  // namespace amulet::detail
