// The node group's branch that holds the value of a PerProcess.
#pragma once

#include <optional>
#include <utility>

#include "amulet/runtime/api/element.hpp"
#include "amulet/runtime/api/shared_slot.hpp"

namespace amulet::detail {

inline constexpr HandleKind kPerProcessHandle{"PerProcess", "per_process()"};

/// Tells the constructor that makes a value from the one that a restore uses.
struct FromArguments {
  void pup(auto& /*p*/) {}
};

/// It has whichever hooks `T` has.
template <class T>
class PerProcessValue : public NodeBranch<PerProcessValue<T>>, public ProcessWide {
 public:
  PerProcessValue()
    requires Access::can_make<T>
      : value_(Access::make<T>()) {
    publish();
  }
  template <class... Args>
    requires std::is_constructible_v<T, Args...>
  explicit PerProcessValue(FromArguments /*tag*/, Args&&... args)
      : value_(std::forward<Args>(args)...) {
    publish();
  }

  void pup(auto& p)
    requires(packs_as_itself<T>())
  {
    p | value_;
  }
  void inherit(PerProcessValue& old, bool heir)
    requires requires(T& value) { value.inherit(value, true); }
  {
    value_.inherit(old.value_, heir);
  }
  void after_restore() {
    if constexpr (requires { value_.after_restore(); }) value_.after_restore();
  }

 private:
  /// An old branch that a restore brings back for `inherit` has another key.
  void publish() {
    const Object& object = state_of(*this);
    if (object.key != Key(own_branch_index(CollectionKind::node_group))) return;
    slot_.emplace(object.identity().id, &value_);
  }

  T value_;
  std::optional<PublishedSlot> slot_;
};

}  // namespace amulet::detail
