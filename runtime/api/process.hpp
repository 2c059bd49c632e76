// <amulet/process.hpp>: what the PEs of one process share. See docs/process.md.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "amulet/amulet.hpp"
#include "amulet/runtime/api/cache.hpp"
#include "amulet/runtime/api/loops.hpp"
#include "amulet/runtime/api/per_process.hpp"

namespace amulet {

/// A handle to one `T` in each process, which pups as a few bytes. Any thread may use it until
/// `destroy`. Locking is the user's.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  explicit PerProcess(const detail::Identity& values) : handle_(values.id) {}

  T& operator*() const { return *get(); }
  T* operator->() const { return get(); }
  T* get() const {
    const detail::SharedSlot* slot = handle_.at_hand();
    if (slot == nullptr || (slot->simulated != nullptr && !detail::is_of_present_process(*slot)))
        [[unlikely]] {
      slot = &handle_.find(detail::kPerProcessHandle);
    }
    return const_cast<T*>(static_cast<const T*>(slot->value));
  }

  /// Destroys every process's value. Without this, they last as long as the job.
  Future<void> destroy() const { return detail::destroy_collection(handle_.id()); }

  explicit operator bool() const { return handle_.id() != 0; }
  friend bool operator==(const PerProcess&, const PerProcess&) = default;

  void pup(auto& p) { p | handle_; }

 private:
  detail::SlotHandle handle_;
};

/// Makes a `T` from `args` in each process, on its first PE. Ready when all have one.
template <class T, class... Args>
Task<PerProcess<T>> per_process(Args&&... args) {
  using Values = NodeGroup<detail::PerProcessValue<T>>;
  const auto when_made = [](Values values) -> Task<PerProcess<T>> {
    co_await values.ready();
    co_return PerProcess<T>(detail::ProxyAccess::identity_of(values));
  };
  return when_made(Values::create(detail::FromArguments{}, std::forward<Args>(args)...));
}

/// A handle to values that each process fetches once, for all of its PEs. `K` needs `==`, and a
/// `std::hash` unless it is made of parts that have one or a pup.
template <class K, class V>
class Cache {
 public:
  Cache() = default;
  /// It may be used at once, on any PE.
  static Cache create() { return Cache(detail::create_cache()); }

  /// Awaiting the result gives a `const V&`, which is valid until `clear`. On a miss, `fetch()`
  /// starts now, unless one for this key is under way in this process.
  template <std::invocable Fetch>
  [[gnu::always_inline]] detail::CacheAwaiter<V> get(const K& key, Fetch&& fetch) const {
    constexpr bool kCanFetch =
        requires { std::declval<std::decay_t<Fetch>&>()().operator co_await(); };
    static_assert(kCanFetch,
                  "amulet: a Cache's fetch must return a Future or a Task of the value.");
    std::uint64_t hash = 0;
    detail::mix_key(hash, key);
    if (const detail::SharedSlot* slot = handle_.at_hand()) [[likely]] {
      if (const auto* table = static_cast<const detail::CacheViews*>(slot->value)->callers()) {
        if (const V* hit = Entry::find(*table, hash, key)) return detail::CacheAwaiter<V>(*hit);
      }
    }
    if constexpr (kCanFetch) return get_slowly(key, hash, std::forward<Fetch>(fetch));
  }

  /// Empties it in every process. One caller is enough.
  Future<void> clear() const { return detail::clear_cache(handle_.id()); }
  Future<void> destroy() const { return detail::destroy_cache(handle_.id()); }

  explicit operator bool() const { return handle_.id() != 0; }
  friend bool operator==(const Cache&, const Cache&) = default;

  void pup(auto& p) { p | handle_; }

 private:
  using Entry = detail::Cached<K, V>;

  explicit Cache(std::uint64_t id) : handle_(id) {}

  template <class Fetch>
  [[gnu::noinline]] detail::CacheAwaiter<V> get_slowly(const K& key, std::uint64_t hash,
                                                       Fetch&& fetch) const {
    const detail::CacheTable* table = detail::refresh_cache(handle_);
    if (const V* hit = table != nullptr ? Entry::find(*table, hash, key) : nullptr) {
      return detail::CacheAwaiter<V>(*hit);
    }
    return detail::CacheAwaiter<V>(detail::start(
        detail::get_uncached<K, V, std::decay_t<Fetch>>(handle_.id(), table != nullptr,
                                                        std::make_unique<Entry>(hash, key),
                                                        std::forward<Fetch>(fetch)),
        "Cache::get"));
  }

  detail::SlotHandle handle_;
};

/// Calls `body(i)` for each index from `first` up to but not including `end`, helped by the
/// process's idle PEs. `body` may not send. If calls throw, it throws what the lowest index did.
template <std::integral First, std::integral End, class Body>
void parallel_for(First first, End end, Body&& body) {
  using I = std::common_type_t<First, End>;
  static_assert(!detail::is_task<std::invoke_result_t<Body&, const I&>>,
                "amulet: the body of a parallel_for cannot be a coroutine.");
  const detail::Blocks<I> blocks(first, end, detail::kMostLoopBlocks);
  blocks.share([blocks, &body](std::uint32_t first_block, std::uint32_t end_block) {
    const I stop = blocks.start_of(end_block);
    for (I i = blocks.start_of(first_block); i < stop; ++i) body(std::as_const(i));
  });
}

/// The same, and gives the results combined by `op`, in index order. How they are grouped depends
/// only on their number, so the bits do not depend on who helps.
template <std::integral First, std::integral End, class Op, class Body>
auto parallel_reduce(First first, End end, const Op& op, Body&& body) {
  using I = std::common_type_t<First, End>;
  using V = std::decay_t<std::invoke_result_t<Body&, const I&>>;
  using Sum = detail::Accumulator<Op, V>;
  const detail::Blocks<I> blocks(first, end, detail::kMostReductionBlocks);
  if (blocks.count() == 0) {
    if constexpr (std::is_default_constructible_v<V>) {
      if (V identity{}; detail::set_identity(op, identity)) return identity;
    }
    throw Error("parallel_reduce over no indices needs an operation that has an identity");
  }
  std::vector<std::optional<Sum>> sums(blocks.count());
  blocks.share(
      [blocks, &op, &body, out = sums.data()](std::uint32_t block, std::uint32_t end_block) {
        for (; block < end_block; ++block) {
          I i = blocks.start_of(block);
          Sum sum(body(std::as_const(i)));
          for (const I stop = blocks.start_of(block + 1); ++i < stop;) {
            V value = body(std::as_const(i));
            sum.add(op, value);
          }
          out[block].emplace(std::move(sum));
        }
      });
  for (std::size_t block = 1; block < sums.size(); ++block) sums[0]->merge(op, *sums[block]);
  return sums[0]->take();
}

}  // namespace amulet
