// Writes the reports that amuletrun takes out of standard error, and notices if it is gone.
#include "amulet/runtime/machine/launcher_link.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>

namespace amulet::detail {
namespace {

std::istringstream environment(const char* name) {
  const char* value = std::getenv(name);
  return std::istringstream(value != nullptr ? value : "");
}

/// -1 if the variable is not set.
int number_in_environment(const char* name) {
  int number = 0;
  return environment(name) >> number ? number : -1;
}

/// Launchers read the pipe in blocks, and would put other processes' output inside a report that
/// straddles two blocks. So this waits, for at most a second, until the pipe is nearly empty.
void let_stderr_drain() {
  struct stat status{};
  if (::fstat(STDERR_FILENO, &status) != 0 || !S_ISFIFO(status.st_mode)) return;
  for (int waited_ms = 0; waited_ms < 1000; ++waited_ms) {
    int unread = 0;
    if (::ioctl(STDERR_FILENO, FIONREAD, &unread) != 0 || unread < 256) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

/// One write, so that the line stays whole among other threads' output.
void report(int process, const char* event, int number) {
  const std::string line =
      "\036amulet " + std::to_string(process) + ' ' + event + ' ' + std::to_string(number) + '\n';
  let_stderr_drain();
  while (::write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
}

/// An idle connection to amuletrun, which the kernel breaks after `timeout` without an answer.
class Lifeline {
 public:
  explicit Lifeline(std::chrono::seconds timeout) {
    std::string host;
    std::string port;
    environment("AMULET_LIFELINE") >> host >> port;
    addrinfo hints{};
    hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* address = nullptr;
    if (::getaddrinfo(host.c_str(), port.c_str(), &hints, &address) != 0) return;
    socket_ = ::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 1);
    set(IPPROTO_TCP, TCP_USER_TIMEOUT,
        static_cast<int>(std::chrono::milliseconds(timeout).count()));
    static_cast<void>(::connect(socket_, address->ai_addr, address->ai_addrlen));
    ::freeaddrinfo(address);
  }
  Lifeline(const Lifeline&) = delete;
  Lifeline& operator=(const Lifeline&) = delete;
  ~Lifeline() {
    if (socket_ >= 0) ::close(socket_);
  }

  /// Whether the connection was made and has since broken. If a firewall never let it be made, the
  /// job runs on without it.
  bool is_broken() {
    pollfd state{.fd = socket_, .events = POLLIN | POLLOUT, .revents = 0};
    if (::poll(&state, 1, connected_ ? 0 : kConnectWaitMs) <= 0) return false;
    if (state.revents == POLLOUT) connected_ = true;
    return connected_ && state.revents != POLLOUT;
  }

 private:
  static constexpr int kConnectWaitMs = 50;

  void set(int level, int option, int value) const {
    ::setsockopt(socket_, level, option, &value, sizeof value);
  }

  int socket_ = -1;
  bool connected_ = false;
};

}  // namespace

class LauncherLink::Heartbeat {
 public:
  Heartbeat(int process, int processes, std::chrono::seconds timeout) : lifeline_(timeout) {
    // The thread inherits a full mask, so the program's signals go to the program's threads.
    sigset_t all;
    sigset_t before;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_ = std::thread([this, process, processes] { beat(process, processes); });
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    wake_.notify_one();
    thread_.join();
  }

 private:
  void beat(int process, int processes) {
    std::unique_lock lock(mutex_);
    while (!lifeline_.is_broken()) {
      if (wake_.wait_for(lock, std::chrono::seconds(1), [this] { return stopping_; })) return;
      report(process, "alive", processes);
    }
    // MPI's daemon on this host is cut off too, and would wait as long as TCP retransmits.
    if (daemon_ > 1) ::kill(daemon_, SIGTERM);
    ::kill(::getpid(), SIGKILL);
  }

  Lifeline lifeline_;
  pid_t daemon_ = number_in_environment("AMULET_DAEMON");
  std::mutex mutex_;
  std::condition_variable wake_;
  bool stopping_ = false;
  std::thread thread_;
};

LauncherLink::LauncherLink(int process, int processes) : process_(process) {
  // The seconds of silence after which amuletrun gives a host up; 0 if it never does.
  const int timeout = number_in_environment("AMULET_LINK");
  // In a job of another size, `process` would not be the number that amuletrun knows.
  launched_ = timeout >= 0 && processes == number_in_environment("AMULET_PROCESSES");
  if (!launched_) return;
  report(process, "alive", processes);
  if (timeout > 0) {
    heartbeat_ = std::make_unique<Heartbeat>(process, processes, std::chrono::seconds(timeout));
  }
}

LauncherLink::~LauncherLink() = default;

void LauncherLink::finished(int exit_code) {
  heartbeat_.reset();
  if (launched_) report(process_, "finished", exit_code);
}

}  // namespace amulet::detail
