// A PE on its own: it refuses malformed bundles, lets go of what it sends, and idles cheaply.
#include <cstring>
#include <deque>

#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/scheduler/pe.hpp"
#include "tests/runtime/api/checks.hpp"
#include "tests/runtime/machine/support.hpp"

namespace {

using namespace test;
namespace record = amulet::detail::record;
using amulet::detail::kBundlePrefix;
using amulet::detail::Message;
using amulet::detail::Packet;
using amulet::detail::Pe;
using amulet::detail::RingSpace;
using amulet::detail::Worker;

struct MockTransport final : amulet::detail::Transport {
  void send(int /*pe*/, Packet packet) override {
    for (const auto& part : packet.parts) holders.push_back(owner_of(part)->references);
  }
  bool receive(Packet& packet) override {
    if (arriving.empty()) return false;
    packet = std::move(arriving.front());
    arriving.pop_front();
    return true;
  }
  std::optional<RingSpace> claim_ring(int /*pe*/) override { return std::nullopt; }
  std::optional<RingSpace> accept_ring() override { return std::nullopt; }
  bool ring_for_all() const override { return false; }
  amulet::Duration now() override { return {}; }

  /// A bundle from PE 1 of exactly `size` bytes that starts with `words`, and is zero after them.
  void arrive(const std::vector<std::uint64_t>& words, std::size_t size) {
    std::vector<std::byte> bytes(kBundlePrefix + std::max(size, 8 * words.size()));
    std::ranges::copy(std::as_bytes(std::span(words)), bytes.begin() + kBundlePrefix);
    const amulet::Bytes bundle(bytes.data(), kBundlePrefix + size);
    arriving.push_back({.from = 1, .bundle = amulet::SharedBytes(bundle)});
  }

  std::deque<Packet> arriving;
  std::vector<std::uint32_t> holders;  ///< Of each part, as it was sent.
};

const amulet::Topology kTwoHosts(1, {0, 1}, {0, 0});

TEST_CASE("a bundle's records are read up to a malformed one, which is refused" *
          doctest::test_suite("alone")) {
  struct Case {
    std::vector<std::uint64_t> words;
    std::size_t size;
    const char* complaint;
  };
  constexpr std::uint64_t kLongest = record::kSizeMask;
  const std::vector<Case> cases{
      {{0}, 16, "it claims 0 bytes, where 16 are left"},
      {{15}, 16, "it claims 15 bytes, where 16 are left"},
      {{17}, 16, "it claims 17 bytes, where 16 are left"},
      {{~std::uint64_t{0}}, 64, "it claims 262143 bytes, where 64 are left"},
      {{static_cast<std::uint64_t>(-16)}, 64, "it claims 262128 bytes"},
      {{16}, 7, "where 7 are left"},
      {{16 | record::kMarker}, 16, "it has unknown flags"},
      {{24 | record::kLong}, 32, "its header is cut short"},
      {{48 | record::kLong, 0, std::uint64_t{17} << 32}, 48, "its head runs past its end"},
      {{48 | record::kLong, 0, ~std::uint64_t{0}}, 48, "its head runs past its end"},
      {{16 | record::kBodyOutside}, 16, "a part of it is missing"},
      {{kLongest}, kLongest - 1, "it claims 262143 bytes, where 262142 are left"},
  };
  for (const Case& bad : cases) {
    std::vector<std::uint64_t> words{record::word_of(19, 0, 1), 77, 0, 0};
    words.insert(words.end(), bad.words.begin(), bad.words.end());
    MockTransport transport;
    transport.arrive(words, 32 + bad.size);
    amulet::detail::Lane own{.peer = 0};
    amulet::detail::Port port(own, kTwoHosts, transport);
    amulet::detail::Intake intake(port, transport);
    Ints targets;
    const auto accept = [&](const record::Unread& record) {
      const Message message = record.read();
      targets.push_back(static_cast<int>(message.target));
      CHECK(message.body.size() == 3);
      return true;
    };
    CHECK(error_of([&] { intake.read_packet(8, [](amulet::Bytes) {}, accept); }) ==
          Has{"a malformed message came from PE 1: ", bad.complaint});
    CHECK(targets == Ints{77});
  }
}

/// What a PE needs when there is no job.
struct BareProcess {
  const amulet::Topology& topology;
  amulet::detail::HandlerNumbering handlers{};
  amulet::detail::SchedulerSettings settings{};
  amulet::detail::Watchdog watchdog{amulet::detail::IfStuck::wait};
  amulet::detail::Process process{topology, settings, false, {0, 2}, watchdog};
};

TEST_CASE("a PE halts at a malformed bundle, and at a record that names no method" *
          doctest::test_suite("alone")) {
  for (const std::uint64_t word : {std::uint64_t{0}, record::word_of(16, 0, 0xfffd)}) {
    MockTransport transport;
    BareProcess bare{kTwoHosts};
    Pe pe(0, bare.process, transport);
    pe.scheduler.step();
    CHECK_FALSE(pe.scheduler.halted());
    transport.arrive({word}, 16);
    pe.scheduler.step();
    CHECK(pe.scheduler.halted());
  }
}

void greet(Pe& /*pe*/, const Message& /*message*/) {}

TEST_CASE("a sender has let go of a moved buffer by the time that it leaves" *
          doctest::test_suite("alone")) {
  using namespace amulet::detail;
  MockTransport transport;
  BareProcess bare{kTwoHosts};
  Pe pe(0, bare.process, transport);
  pe.scheduler.step();
  emit(Postbox{1, handler_of<Raw<&greet>>.id, 0}, stage<Ints>(count_to(100'000)));
  CHECK(transport.holders == std::vector<std::uint32_t>{1});
}

TEST_CASE("a million idle steps allocate nothing" * doctest::test_suite("alone") *
          doctest::skip(amulet::detail::testing::kSanitized)) {
  using amulet::detail::testing::Heap;
  const auto machine = amulet::detail::Machine::start({.pes = 2});
  BareProcess bare{machine->topology()};
  Pe sender(1, bare.process, machine->transport(1));
  Pe pe(0, bare.process, machine->transport(0));
  const std::size_t at_first = Heap::allocations;
  sender.scheduler.step();
  amulet::detail::post<&greet>(sender, 0, {});
  sender.scheduler.step();
  while (pe.outbox.traffic().received == 0) pe.scheduler.step();
  const std::size_t when_warm = Heap::allocations;
  CHECK(when_warm > at_first);
  int idle_steps = 0;
  while (idle_steps < 1'000'000 && pe.scheduler.step() == Worker::State::idle) ++idle_steps;
  CHECK(Heap::allocations == when_warm);
  CHECK(idle_steps == 1'000'000);
}

}  // namespace
