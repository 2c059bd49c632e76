// The workload whose instructions callgrind counts: small messages to 16 elements, sent in one of
// the ways that applications send them.
#include <amulet/compose.hpp>

#include "apps/bench/workload.hpp"

namespace bench {
namespace {

constexpr int kTargets = 16;

struct Octant {
  int level = 0;
  int x = 0;
  int y = 0;
  int z = 0;
  friend bool operator==(const Octant&, const Octant&) = default;
};

template <class Index>
class Target : public amulet::Element<Target<Index>, Index> {
 public:
  void hit(int /*payload*/) { ++hits_; }
  std::int64_t hits() const { return hits_; }

  void pup(auto& p) { p | hits_; }

 private:
  std::int64_t hits_ = 0;
};

/// Cycles through `priorities` levels, or gives no priority if there are none. Returns how many
/// messages arrived.
template <class Index>
amulet::Task<std::int64_t> send_hits(amulet::Array<Target<Index>> targets, int count, auto index_of,
                                     int priorities = 0) {
  for (int i = 0; i < count; ++i) {
    if (priorities == 0) {
      targets[index_of(i & (kTargets - 1))].template send<&Target<Index>::hit>(i);
    } else {
      targets[index_of(i & (kTargets - 1))]
          .with(amulet::Priority{1 + i % priorities})
          .template send<&Target<Index>::hit>(i);
    }
    if (i % 256 == 0) co_await amulet::throttle();
    if (i % 4096 == 0) co_await amulet::quiescence();
  }
  co_await amulet::quiescence();
  co_return co_await targets.template reduce<&Target<Index>::hits>(amulet::op::sum);
}

amulet::Task<std::int64_t> hit_sparse_array(int count) {
  const auto octant = [](int i) { return Octant{3, i & 1, i >> 1 & 1, i >> 2}; };
  const auto targets = amulet::Array<Target<Octant>>::create_empty();
  for (int i = 0; i < kTargets; ++i) co_await targets.insert(octant(i));
  co_return co_await send_hits(targets, count, octant);
}

amulet::Task<std::int64_t> hit_dense_array(SendKind how, int count) {
  auto targets = co_await make_array<Target<int>>(kTargets);
  if (how == SendKind::call) {
    for (int i = 0; i < count; ++i) co_await targets[i & (kTargets - 1)].call<&Target<int>::hit>(i);
    co_return co_await targets.reduce<&Target<int>::hits>(amulet::op::sum);
  }
  if (how == SendKind::streaming) targets = targets.via("s", amulet::comlib::Streaming{});
  if (how == SendKind::each_to_many) targets = targets.via("s", amulet::comlib::EachToMany{});
  int priorities = 0;
  if (how == SendKind::priority) priorities = 1;
  if (how == SendKind::priorities) priorities = 100;
  co_return co_await send_hits(targets, count, [](int i) { return i; }, priorities);
}

}  // namespace

amulet::Task<> costs(Numbers numbers) {
  const auto how = static_cast<SendKind>(numbers[0]);
  const auto count = static_cast<int>(numbers[1]);
  const Stopwatch stopwatch;
  auto hits = how == SendKind::sparse ? hit_sparse_array(count) : hit_dense_array(how, count);
  if (how == SendKind::scoped) {
    hits = amulet::finish([count] { return hit_dense_array(SendKind::plain, count); });
  }
  require_equal("the number of messages", co_await std::move(hits), count);
  report("costs", stopwatch.nanoseconds_each(count), "ns/message");
}

}  // namespace bench
