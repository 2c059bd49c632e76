// What keeps a `finish` open while some of its work waits on one PE.
#pragma once

#include <utility>

namespace amulet::detail {

class ScopeShare;

class ScopeHold {
 public:
  ScopeHold() = default;
  /// Holds the scope of the code that is running, if that has one.
  static ScopeHold on_present();

  ScopeHold(ScopeHold&& other) noexcept : share_(std::exchange(other.share_, nullptr)) {}
  ScopeHold& operator=(ScopeHold&& other) noexcept {
    std::swap(share_, other.share_);
    return *this;
  }
  ~ScopeHold() {
    if (share_ != nullptr) [[unlikely]] {
      let_go();
    }
  }

  /// Null if it holds none.
  ScopeShare* share() const { return share_; }

 private:
  void let_go() noexcept;

  ScopeShare* share_ = nullptr;
};

}  // namespace amulet::detail
