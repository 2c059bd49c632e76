// The handler of fatal signals.
//
// Naming an object allocates and runs the user's code, which is not safe after a crash. So the
// handler first writes what is safe, and a timer or a second fault cuts the rest short.
#include "amulet/runtime/control/crash.hpp"

#include <execinfo.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csetjmp>
#include <csignal>
#include <ctime>
#include <mutex>
#include <tuple>

#include "amulet/pup/stack.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

// Defined only under the sanitizers.
extern "C" __attribute__((weak)) void __sanitizer_print_stack_trace();
extern "C" __attribute__((weak)) void __tsan_init();

namespace amulet::detail {
namespace {

struct FatalSignal {
  int number;
  const char* name;
  struct sigaction previous{};
};

constinit std::array<FatalSignal, 5> fatal_signals{{{SIGSEGV, "segmentation fault"},
                                                    {SIGBUS, "bus error"},
                                                    {SIGFPE, "arithmetic exception"},
                                                    {SIGILL, "illegal instruction"},
                                                    {SIGABRT, "abort"}}};
constinit std::mutex reports_mutex;
constinit int live_reports = 0;

/// The one thread that reports, and where it goes on if an unsafe step faults or hangs.
constinit std::atomic<pid_t> reporter = 0;
constinit std::atomic<sigjmp_buf*> escape = nullptr;

template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  std::array<char, 1024> text;
  const char* end =
      fmt::format_to_n(text.data(), text.size(), format, std::forward<Args>(args)...).out;
  std::ignore = ::write(STDERR_FILENO, text.data(), end - text.data());
}

/// Returns false if `step` crashed, or took over a second.
bool attempt(int signal, const auto& step) {
  sigevent event{};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = signal;
  event._sigev_un._tid = ::gettid();
  timer_t timer{};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return false;
  sigjmp_buf here;
  volatile bool done = false;
  if (sigsetjmp(here, 1) == 0) {
    escape = &here;
    const itimerspec second{.it_interval = {}, .it_value = {.tv_sec = 1, .tv_nsec = 0}};
    ::timer_settime(timer, 0, &second, nullptr);
    step();
    done = true;
  }
  ::timer_delete(timer);
  escape = nullptr;
  return done;
}

bool is_stack_overflow(const siginfo_t& info) {
  constexpr std::uintptr_t kReach = std::uintptr_t{16} << 20;  // Of one large frame.
  constexpr std::uintptr_t kSlack = std::uintptr_t{64} << 10;
  const auto address = reinterpret_cast<std::uintptr_t>(info.si_addr);
  return info.si_signo == SIGSEGV && info.si_code > 0 &&
         this_threads_stack().bottom + kSlack - address < kReach;
}

void report_crash(const FatalSignal& signal, const siginfo_t& info, bool with_backtrace) {
  if (current_pe == nullptr) return;
  if (pid_t none = 0; !reporter.compare_exchange_strong(none, ::gettid())) {
    if (none != ::gettid()) ::sleep(3);  // The first thread to crash is about to end the process.
    return;
  }
  const Scheduler& scheduler = current_pe->scheduler;
  const Context context = scheduler.context();
  say("amulet: {} on PE {}", is_stack_overflow(info) ? "stack overflow" : signal.name,
      current_pe->rank);
  if (context.actor != nullptr)
    attempt(signal.number, [&] { say(", {}", scheduler.name_of(context)); });
  if (context.method != nullptr &&
      !attempt(signal.number, [&] { say(", in {}", context.method->name()); })) {
    say(", in {}", context.method->label->name());
  }
  say("\n");
  if (!with_backtrace) return;
  attempt(signal.number, [] {
    std::array<void*, 48> frames;
    ::backtrace_symbols_fd(frames.data(), ::backtrace(frames.data(), frames.size()), STDERR_FILENO);
  });
}

void restore_default(int number) { std::signal(number, SIG_DFL); }

/// Runs the handler that was there before. Returns whether the signal is still fatal after it.
bool pass_on(const FatalSignal& signal, siginfo_t* info, void* context) {
  const struct sigaction& previous = signal.previous;
  if ((previous.sa_flags & SA_RESETHAND) != 0) restore_default(signal.number);
  sigset_t blocked = previous.sa_mask;
  if ((previous.sa_flags & SA_NODEFER) == 0) ::sigaddset(&blocked, signal.number);
  ::pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal.number, info, context);
  } else {
    previous.sa_handler(signal.number);
  }
  sigset_t pending;
  ::sigpending(&pending);
  struct sigaction now{};
  ::sigaction(signal.number, nullptr, &now);
  const bool comes_again = info->si_code > 0 || ::sigismember(&pending, signal.number) == 1;
  return now.sa_handler == SIG_DFL && comes_again;
}

void on_fatal_signal(int number, siginfo_t* info, void* context);

void install_handler(int number) {
  struct sigaction action{};
  action.sa_sigaction = &on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
  ::sigaction(number, &action, nullptr);
}

void on_fatal_signal(int number, siginfo_t* info, void* context) {
  if (escape != nullptr && reporter == ::gettid()) siglongjmp(*escape, 1);
  const int interrupted_errno = errno;
  const FatalSignal& signal = *std::ranges::find(fatal_signals, number, &FatalSignal::number);
  if (signal.previous.sa_handler != SIG_DFL) {
    // A sanitizer's handler never returns, and has a backtrace of its own. After any handler,
    // abort() ends the process without coming here again.
    const bool is_abort = number == SIGABRT && info->si_code == SI_TKILL;
    if (is_abort || __sanitizer_print_stack_trace != nullptr) report_crash(signal, *info, is_abort);
    if (!pass_on(signal, info, context)) {
      errno = interrupted_errno;
      return;
    }
  }
  // Ignoring a signal discards it, if the other handler has left it pending.
  std::signal(number, SIG_IGN);
  install_handler(number);
  sigset_t own;
  ::sigemptyset(&own);
  ::sigaddset(&own, number);
  ::pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
  report_crash(signal, *info, true);
  // It arrives as this handler returns, so a core dump shows the place of the crash.
  ::pthread_sigmask(SIG_BLOCK, &own, nullptr);
  restore_default(number);
  std::raise(number);
}

}  // namespace

CrashReports::CrashReports() {
  const std::scoped_lock lock(reports_mutex);
  // TSan hides its handlers from sigaction, so there would be none to pass a signal on to.
  if (live_reports++ != 0 || __tsan_init != nullptr) return;
  void* frame = nullptr;
  ::backtrace(&frame, 1);  // Its first call loads a library.
  for (FatalSignal& signal : fatal_signals) {
    struct sigaction present{};
    ::sigaction(signal.number, nullptr, &present);
    if (present.sa_handler == SIG_IGN || present.sa_sigaction == &on_fatal_signal) continue;
    signal.previous = present;
    install_handler(signal.number);
  }
}

CrashReports::~CrashReports() {
  const std::scoped_lock lock(reports_mutex);
  if (--live_reports != 0) return;
  for (const FatalSignal& signal : fatal_signals) {
    struct sigaction present{};
    ::sigaction(signal.number, nullptr, &present);
    if (present.sa_sigaction == &on_fatal_signal)
      ::sigaction(signal.number, &signal.previous, nullptr);
  }
}

}  // namespace amulet::detail
