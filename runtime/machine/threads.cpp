// Starts threads, and sets up their stacks.
#include "amulet/runtime/machine/threads.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include "amulet/pup/stack.hpp"

namespace amulet::detail {
namespace {

/// With no limit, the C library would give a thread only 2 MiB. Untouched pages cost nothing.
constexpr std::size_t kStackWhenUnlimited = std::size_t{1} << 30;
constexpr std::size_t kUsualStack = std::size_t{8} << 20;
/// As wide as the gap under the first thread's stack, so that a large frame does not jump it.
constexpr std::size_t kStackGuard = std::size_t{1} << 20;

std::size_t wanted_stack() {
  rlimit limit{};
  ::getrlimit(RLIMIT_STACK, &limit);
  pthread_attr_t defaults;
  std::size_t by_default = 0;
  ::pthread_attr_init(&defaults);
  ::pthread_attr_getstacksize(&defaults, &by_default);
  ::pthread_attr_destroy(&defaults);
  return std::max<std::size_t>(
      by_default, limit.rlim_cur == RLIM_INFINITY ? kStackWhenUnlimited : limit.rlim_cur);
}

}  // namespace

std::thread start_helper_thread(std::function<void()> body) {
  struct AllBlocked {
    AllBlocked() {
      sigset_t all;
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, &before);
    }
    ~AllBlocked() { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); }

    sigset_t before{};
  };
  const AllBlocked inherited;
  return std::thread(std::move(body));
}

struct SignalStack::Memory {
  std::array<std::byte, std::size_t{256} << 10> bytes;
};

SignalStack::SignalStack() {
  this_threads_stack();  // So that the handler finds it known.
  stack_t present{};
  ::sigaltstack(nullptr, &present);
  if ((present.ss_flags & SS_DISABLE) == 0) return;
  memory_ = std::make_unique_for_overwrite<Memory>();
  const stack_t own{.ss_sp = memory_.get(), .ss_flags = 0, .ss_size = sizeof(Memory)};
  ::sigaltstack(&own, nullptr);
}

SignalStack::~SignalStack() {
  stack_t present{};
  if (!memory_ || ::sigaltstack(nullptr, &present) != 0 || present.ss_sp != memory_.get()) return;
  const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
  ::sigaltstack(&none, nullptr);
}

PeThread::PeThread(std::function<void()> body) : body_(std::move(body)) {
  const auto run = [](void* self) -> void* {
    const SignalStack signal_stack;
    static_cast<PeThread*>(self)->body_();
    return nullptr;
  };
  // A limit on address space or on committed memory may refuse a very large stack.
  for (std::size_t size = wanted_stack();; size /= 2) {
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, size);
    ::pthread_attr_setguardsize(&attributes, kStackGuard);
    const int error = ::pthread_create(&thread_, &attributes, run, this);
    ::pthread_attr_destroy(&attributes);
    if (error == 0) return;
    if (size <= kUsualStack) throw std::system_error(error, std::generic_category());
  }
}

}  // namespace amulet::detail
