// The runtime's threads: their stacks, and which signals reach them.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

namespace amulet::detail {

/// Runs `body` on a thread that blocks every signal, so that the program's signals go to the
/// program's threads. Throws std::system_error.
std::thread start_helper_thread(std::function<void()> body);

/// Gives the calling thread a second stack, unless it has one, on which a signal handler can report
/// that the first has overflowed.
class SignalStack {
 public:
  SignalStack();
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack();

 private:
  struct Memory;

  std::unique_ptr<Memory> memory_;
};

/// A thread for a PE, with as much stack as `ulimit -s` gives the first. It is joined at its end.
class PeThread {
 public:
  /// Throws std::system_error.
  explicit PeThread(std::function<void()> body);
  PeThread(const PeThread&) = delete;
  PeThread& operator=(const PeThread&) = delete;
  ~PeThread() { ::pthread_join(thread_, nullptr); }

 private:
  std::function<void()> body_;
  pthread_t thread_{};
};

}  // namespace amulet::detail
