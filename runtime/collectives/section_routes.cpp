// Makes, checks, keeps and withdraws the routes of sections.
#include "amulet/runtime/collectives/section_routes.hpp"

#include <algorithm>

#include "amulet/runtime/scheduler/post.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kMostPlans = 1024;

void plan_withdrawn(Pe& pe, const Message& /*message*/, int caller, std::uint64_t number,
                    std::uint64_t uses) {
  pe.service<SectionRoutes>().withdrawn(caller, number, uses);
}

}  // namespace

const SectionRoutes::Plan& SectionRoutes::plan(const Collection& collection,
                                               const SharedKeys& keys) {
  if (plans_.size() >= kMostPlans && !plans_.contains(keys.get())) make_room();
  Plan& plan = plans_[keys.get()];
  plan.last_used = ++clock_;
  const auto place_of = [&](const Key& key) { return collection.locations->where(key); };
  if (!plan.keys.expired() && std::ranges::equal(*keys, plan.places, {}, place_of)) {
    if (plan.number == 0) plan.number = clock_;
    ++plan.uses;
    return plan;
  }
  withdraw(plan);
  plan = {.keys = keys, .last_used = clock_};
  std::map<int, std::vector<Key>> by_pe;
  for (const Key& key : *keys) by_pe[plan.places.emplace_back(place_of(key))].push_back(key);
  for (const auto& [pe, some] : by_pe) {
    plan.pes.push_back(pe);
    plan.notes.push_back(pack(some));
  }
  return plan;
}

void SectionRoutes::withdraw(Plan& plan) {
  if (plan.number == 0) return;
  post_each<&plan_withdrawn>(pe_, plan.pes, {}, pe_.rank, plan.number, plan.uses);
}

void SectionRoutes::make_room() {
  for (auto each = plans_.begin(); each != plans_.end();) {
    Plan& plan = each->second;
    const bool stale = plan.keys.expired() || plan.last_used + (kMostPlans / 2) < clock_;
    if (stale) withdraw(plan);
    each = stale ? plans_.erase(each) : std::next(each);
  }
}

SharedKeys SectionRoutes::members(int caller, std::uint64_t number, Bytes note,
                                  const Message& message) {
  SharedKeys keys;
  if (!note.empty()) keys = std::make_shared<std::vector<Key>>(unpack<std::vector<Key>>(note));
  if (number == 0) return keys;
  Kept& kept = kept_[{caller, number}];
  if (keys) {
    kept.keys = keys;
    for (const Letter& letter : std::exchange(kept.early, {})) {
      pe_.scheduler.send(pe_.rank, letter.message());
    }
  } else if (!kept.keys) {
    kept.early.emplace_back(message);
    return nullptr;
  }
  keys = kept.keys;
  if (--kept.uses_left == 0) kept_.erase({caller, number});
  return keys;
}

void SectionRoutes::withdrawn(int caller, std::uint64_t number, std::uint64_t uses) {
  Kept& kept = kept_[{caller, number}];
  kept.uses_left += static_cast<std::int64_t>(uses);
  if (kept.uses_left == 0) kept_.erase({caller, number});
}

}  // namespace amulet::detail
