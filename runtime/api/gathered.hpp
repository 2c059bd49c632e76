// The results of a `gather`: reduced as a list of keys and values, and sorted at the caller.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "amulet/runtime/messages/arguments.hpp"
#include "amulet/runtime/objects/index_codec.hpp"
#include "amulet/runtime/tasks/future.hpp"

namespace amulet::detail {

/// In place of an operation.
struct Gathering {};

template <class Result>
using Gathered = std::vector<std::pair<Key, Result>>;

[[noreturn]] void reject_sparse_gather();

template <class I, class Result>
class GatherState final : public FutureState<std::vector<Result>> {
 public:
  GatherState(const Handler& method, const Shape& shape)
      : FutureState<std::vector<Result>>("gather", &method), shape_(shape) {}

  void accept(const Body& body, bool last_use) override try {
    Gathered<Result> all = BodyReader(body, last_use).read<Gathered<Result>>();
    std::vector<std::pair<Key, Result>*> order;
    order.reserve(all.size());
    for (auto& each : all) order.push_back(&each);
    std::ranges::sort(order, [&](const auto* a, const auto* b) {
      return comes_before<I>(a->first, b->first, shape_);
    });
    std::vector<Result> results;
    results.reserve(all.size());
    for (auto* each : order) results.push_back(std::move(each->second));
    this->set(std::move(results));
  } catch (...) {
    this->fail_to_unpack();
  }

 private:
  Shape shape_;
};

}  // namespace amulet::detail
