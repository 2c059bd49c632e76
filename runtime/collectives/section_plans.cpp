// Makes, checks, keeps and withdraws the routes of sections.
#include "amulet/runtime/collectives/section_plans.hpp"

#include <algorithm>

#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

constexpr std::size_t kMostPlans = 1024;

void plan_withdrawn(Pe& pe, const Message& /*message*/, int caller, std::uint64_t number,
                    std::uint64_t uses) {
  pe.service<SectionPlans>().withdrawn(caller, number, uses);
}

}  // namespace

const SectionPlans::Plan& SectionPlans::plan(const Collection& collection, const SharedKeys& keys) {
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

void SectionPlans::withdraw(Plan& plan) {
  if (plan.number == 0) return;
  post_each<&plan_withdrawn>(pe_, plan.pes, {}, pe_.rank, plan.number, plan.uses);
}

void SectionPlans::make_room() {
  for (auto each = plans_.begin(); each != plans_.end();) {
    Plan& plan = each->second;
    const bool stale = plan.keys.expired() || plan.last_used + (kMostPlans / 2) < clock_;
    if (stale) withdraw(plan);
    each = stale ? plans_.erase(each) : std::next(each);
  }
}

SharedKeys SectionPlans::members(int caller, std::uint64_t number, Bytes note,
                                 const Message& message) {
  SharedKeys keys;
  if (!note.empty()) keys = std::make_shared<std::vector<Key>>(unpack<std::vector<Key>>(note));
  if (number == 0) return keys;
  CachedMembers& cached = cached_[{caller, number}];
  if (keys) {
    cached.keys = keys;
    cached.early.release(pe_);
  } else if (!cached.keys) {
    cached.early.keep(pe_, message);
    return nullptr;
  }
  keys = cached.keys;
  if (--cached.uses_left == 0) cached_.erase({caller, number});
  return keys;
}

void SectionPlans::withdrawn(int caller, std::uint64_t number, std::uint64_t uses) {
  CachedMembers& cached = cached_[{caller, number}];
  cached.uses_left += static_cast<std::int64_t>(uses);
  if (cached.uses_left == 0) cached_.erase({caller, number});
}

}  // namespace amulet::detail
