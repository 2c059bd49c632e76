// Inbox<Args...>, a tagged mailbox inside an object.
#pragma once

#include <coroutine>
#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "amulet/runtime/objects/object.hpp"
#include "amulet/runtime/objects/tag_table.hpp"
#include "amulet/runtime/tasks/activity.hpp"

namespace amulet {
namespace detail {

class InboxBase;

/// One receive, whatever its types.
class Receiver : public Waitable, Tagged {
 public:
  Receiver(InboxBase& store, const Tag& tag) : Tagged{tag}, store_(&store) {}
  Receiver(Receiver&& other) noexcept
      : Tagged{other.tag}, mail_(std::exchange(other.mail_, nullptr)), store_(other.store_) {}

  inline bool await_ready();
  void await_suspend(std::coroutine_handle<> frame) { watch(suspend(frame, *this)); }

  inline void watch(Activity& waiter);
  /// Also gives back a message that it was handed and has not used.
  void unwatch();
  std::string describe() const override;
  bool is_suspect() const override;

 protected:
  ~Receiver() {
    if (waiter_ != nullptr || mail_ != nullptr) unwatch();
  }

  [[noreturn]] static void reject_lost_inbox();

  Tagged* mail_ = nullptr;

 private:
  friend InboxBase;

  InboxBase* store_;  ///< Null if the inbox ended while this waited.
  Activity* waiter_ = nullptr;
};

/// One inbox, whatever its types.
class InboxBase : public Attachment {
 public:
  /// Hands `mail` to the oldest receive that waits for its tag, or keeps it.
  void deliver(Tagged& mail) {
    if (!hand_over(mail)) mail_.push(mail);
  }

  void report(const Object& owner, std::vector<std::string>& lines) const final;

 protected:
  ~InboxBase() {
    if (receivers_.size() != 0) dismiss_receivers();
  }

  TagTable mail_;

 private:
  friend Receiver;

  bool hand_over(Tagged& mail) {
    auto* receiver = static_cast<Receiver*>(receivers_.take(mail.tag));
    if (receiver == nullptr) return false;
    receiver->mail_ = &mail;
    std::exchange(receiver->waiter_, nullptr)->wake();
    return true;
  }
  void dismiss_receivers() noexcept;
  std::string name(const Object* owner) const;
  std::string describe_contents() const;

  TagTable receivers_;
};

bool Receiver::await_ready() {
  if (store_ == nullptr) return true;
  if (mail_ == nullptr) mail_ = store_->mail_.take(tag);
  return mail_ != nullptr;
}

void Receiver::watch(Activity& waiter) {
  waiter_ = &waiter;
  store_->receivers_.push(*this);
}

template <class... Args>
struct InboxEntry : Tagged, Pooled {
  std::tuple<Args...> values;
};

template <class... Args>
class InboxStore final : public InboxBase {
 public:
  InboxStore() = default;
  ~InboxStore() {
    if (mail_.size() == 0) return;
    for (Tagged* mail : mail_.entries()) delete static_cast<InboxEntry<Args...>*>(mail);
  }

  template <class... Values>
  [[gnu::always_inline]] void put(const Tag& tag, Values&&... values) {
    deliver(
        *new InboxEntry<Args...>{{tag}, {}, std::tuple<Args...>(std::forward<Values>(values)...)});
  }
  std::size_t size() const { return mail_.size(); }

  void carry(Sizer& sizer) override { write(sizer); }
  void carry(Packer& packer) override { write(packer); }
  void carry(Unpacker& unpacker) override {
    std::uint64_t count = 0;
    for (unpacker | count; count > 0; --count) {
      std::unique_ptr<InboxEntry<Args...>> mail(
          new InboxEntry<Args...>{{}, {}, {Access::make<Args>()...}});
      unpacker | mail->tag | mail->values;
      deliver(*mail.release());
    }
  }

 private:
  void write(auto& p) const {
    p | std::uint64_t{mail_.size()};
    for (const Tagged* mail : mail_.entries()) {
      p | mail->tag | static_cast<const InboxEntry<Args...>*>(mail)->values;
    }
  }
};

template <class... Args>
class [[nodiscard("receive does nothing unless it is awaited")]] Receive final : public Receiver {
 public:
  using Receiver::Receiver;

  auto await_resume() {
    if (mail_ == nullptr) reject_lost_inbox();
    const std::unique_ptr<InboxEntry<Args...>> mail(
        static_cast<InboxEntry<Args...>*>(std::exchange(mail_, nullptr)));
    if constexpr (sizeof...(Args) == 1) {
      return std::get<0>(std::move(mail->values));
    } else if constexpr (sizeof...(Args) > 1) {
      return std::move(mail->values);
    }
  }
};

}  // namespace detail

/// Send to it as to a method that takes a Tag and then `Args`. As a data member of an object, its
/// contents migrate and are checkpointed with no help from `pup`.
template <class... Args>
class Inbox {
 public:
  /// Awaits the oldest message with this tag: nothing, its one value, or a tuple of its values.
  detail::Receive<Args...> receive(const Tag& tag = {}) { return {store_, tag}; }
  /// How many messages no receive has taken.
  std::size_t size() const { return store_.size(); }

  /// Naming an inbox in `pup` is harmless.
  void pup(auto& /*p*/) {}

  friend detail::InboxStore<Args...>& store_of(Inbox& inbox) { return inbox.store_; }

 private:
  detail::InboxStore<Args...> store_;
};

}  // namespace amulet
