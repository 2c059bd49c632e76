// Seeded models of what the simulator leaves out: rings, the progress thread's work, and the pacer.
#include <deque>
#include <set>

#include "amulet/runtime/machine/intake.hpp"
#include "amulet/runtime/machine/random.hpp"
#include "amulet/runtime/messages/code_table.hpp"
#include "amulet/runtime/scheduler/pacer.hpp"
#include "tests/runtime/api/checks.hpp"

namespace model {
namespace {

using namespace amulet::detail;
using amulet::Bytes;

constexpr std::size_t kRingBytes = std::size_t{16} * 1024;

/// One of two ends. Packets wait in the other's `arriving`, and may overtake each other there.
struct End final : Transport {
  void send(int /*pe*/, Packet packet) override { other->arriving.push_back(std::move(packet)); }
  bool takes_any_thread(int /*pe*/) const override { return true; }
  bool receive(Packet& packet) override {
    if (arriving.empty()) return false;
    std::swap(arriving.front(), arriving[random->below(arriving.size())]);
    packet = std::move(arriving.front());
    arriving.pop_front();
    return true;
  }
  std::optional<RingSpace> claim_ring(int /*pe*/) override { return outgoing; }
  std::optional<RingSpace> accept_ring() override { return std::exchange(incoming, std::nullopt); }
  bool ring_for_all() const override { return true; }
  amulet::Duration now() override { return {}; }

  End* other = nullptr;
  Random* random = nullptr;
  std::optional<RingSpace> outgoing;
  std::optional<RingSpace> incoming;
  std::deque<Packet> arriving;
};

/// PE 0 writes to PE 1, through a ring or through bundles. Each call is one indivisible step of the
/// writer, its progress thread or the reader, and the seed interleaves them.
class Link {
 public:
  explicit Link(std::uint64_t seed) : random_(seed), has_ring_(seed % 2 == 0) {
    writer_end_.other = &reader_end_;
    reader_end_.other = &writer_end_;
    writer_end_.random = reader_end_.random = &random_;
    if (!has_ring_) return;
    writer_end_.outgoing = RingSpace{1, ring_.data(), kRingBytes, &consumed_};
    reader_end_.incoming = RingSpace{0, ring_.data(), kRingBytes, &consumed_};
  }

  void take_a_step(bool reader_is_awake) {
    const std::uint32_t choice = random_.below(reader_is_awake ? 16 : 11);
    if (choice < 8) return open_ ? commit() : open();
    if (choice == 8) return static_cast<void>(writer_.push_out());
    if (choice == 9 && !open_) return writer_step();
    if (choice == 10) return look_ahead();
    if (choice > 10) read();
  }

  /// What has been committed must arrive with no help from the writer's own thread.
  void drain_by_progress_thread() {
    for (int turn = 0; turn < 100'000 && arrived_.size() < committed_; ++turn) {
      writer_.push_out();
      read();
    }
    REQUIRE(arrived_.size() == committed_);
  }

  void finish() {
    if (open_) commit();
    for (int turn = 0; turn < 100'000 && (arrived_.size() < committed_ || writer_.backlog() != 0);
         ++turn) {
      writer_step();
      read();
    }
    read();
    REQUIRE(arrived_.size() == committed_);
    REQUIRE(writer_.backlog() == 0);
  }

 private:
  static std::byte fill_of(std::uint64_t serial) { return static_cast<std::byte>(serial | 1); }

  void open() {
    size_ = random_.below(random_.one_in(4) ? 7000 : 100);
    const Message front{.target = committed_, .priority = random_.one_in(10) ? -1 : 0};
    Lane& lane = writer_.lane_to(1);
    const std::size_t offset = record::body_offset(front);
    if (!lane.fits(offset + size_)) writer_.make_room(lane, offset + size_);
    lane.open_word = record::write_front(lane.cursor, front, size_);
    open_ = {&lane, lane.cursor + offset};
  }

  void commit() {
    std::fill_n(open_.body, size_, fill_of(committed_));
    sizes_.push_back(size_);
    ++committed_;
    const auto opening = std::exchange(open_, {});
    OpenRecord(opening).commit(size_);
  }

  void writer_step() {
    writer_.push_spilled();
    writer_.flush();
    credits_.receive_all();
  }

  void note(const Message& message) {
    const Bytes body = message.body.bytes;
    const bool is_whole =
        message.target < committed_ && body.size() == sizes_[message.target] &&
        (body.empty() || (body.front() == fill_of(message.target) && body.back() == body.front()));
    if (!is_whole || !arrived_.insert(message.target).second)
      FAIL("a record is damaged or doubled");
  }

  void read() {
    const auto nothing = [](Bytes /*records*/) {};
    const auto accept = [&](const record::Unread& next) {
      if (record::handler_in(next.word) == record::kTaken) return true;
      const Message message = next.read();
      note(message);
      if (has_ring_ && message.target < std::exchange(last_read_, message.target)) {
        FAIL("a ring is out of order");
      }
      return !random_.one_in(5);
    };
    intake_.read_packet(3, nothing, accept);
    intake_.read_rings(1 + static_cast<int>(random_.below(8)), nothing, accept);
  }

  void look_ahead() {
    intake_.receive_all();
    intake_.look_ahead([&](const record::Unread& next) {
      if (next.read().priority == 0) return record::Verdict::leave;
      note(next.read());
      return random_.one_in(3) ? record::Verdict::taken_last : record::Verdict::taken;
    });
  }

  alignas(64) std::array<std::byte, kRingBytes> ring_{};
  std::atomic<std::uint64_t> consumed_{0};
  Random random_;
  bool has_ring_;
  // So many PEs that the window is at its smallest.
  const amulet::Topology topology_{1, std::vector<int>(512), std::vector<int>(512)};
  End writer_end_;
  End reader_end_;
  Lane writer_own_{.peer = 0};
  Lane reader_own_{.peer = 1};
  Port writer_{writer_own_, topology_, writer_end_};
  Port reader_{reader_own_, topology_, reader_end_};
  Intake credits_{writer_, writer_end_};
  Intake intake_{reader_, reader_end_};

  Opening open_;
  std::size_t size_ = 0;
  std::uint64_t committed_ = 0;
  std::uint64_t last_read_ = 0;
  std::vector<std::size_t> sizes_;
  std::set<std::uint64_t> arrived_;
};

TEST_CASE("each record arrives once and whole, however writer, progress thread and reader mix" *
          doctest::test_suite("alone")) {
  for (const std::uint64_t seed : test::seeds(120)) {
    INFO("seed ", seed);
    const auto link = std::make_unique<Link>(seed);
    for (int phase = 0; phase < 4; ++phase) {
      for (int step = 0; step < 900; ++step) link->take_a_step((seed >> (phase + 1)) % 2 == 0);
      if (phase == 2) link->drain_by_progress_thread();
    }
    link->finish();
  }
}

TEST_CASE("the pacer times a long method always, a short one rarely, and soon sees a change" *
          doctest::test_suite("alone")) {
  constexpr Ticks kLong = 50 * Pacer::kShortNanoseconds;
  for (const std::uint64_t seed : test::seeds(50)) {
    INFO("seed ", seed);
    Random random(seed);
    Pacer pacer(2, 1, false);
    for (int stretch = 0; stretch < 20; ++stretch) {
      const auto method = static_cast<HandlerId>(random.below(2));
      const bool is_long = random.one_in(2);
      const std::uint32_t sends = random.below(100);
      const int runs = 200 + static_cast<int>(random.below(2000));
      int timed = 0;
      int missed = 0;
      for (int run = 0; run < runs; ++run) {
        if (pacer.runs_untimed(method)) {
          ++missed;
          continue;
        }
        ++timed;
        const Ticks time = is_long ? kLong : random.below(Pacer::kShortNanoseconds);
        if (pacer.learn(method, time, sends) != is_long)
          FAIL("the PE listens after the wrong runs");
      }
      CHECK(pacer.may_be_long(method) == is_long);
      if (is_long) {
        CHECK(missed <= Pacer::kRunsBetweenSamples);
        CHECK(pacer.usual_sends(method) == sends);
      } else {
        CHECK(timed <= Pacer::kShortRunsToTrust + 1 + (runs / Pacer::kRunsBetweenSamples));
      }
    }
  }
}

TEST_CASE("a code table agrees with a multimap" * doctest::test_suite("alone")) {
  for (const std::uint64_t seed : test::seeds(40)) {
    INFO("seed ", seed);
    Random random(seed);
    CodeTable<int> table;
    std::set<std::pair<std::uint64_t, int>> expected;
    for (int step = 0; step < 4000; ++step) {
      const std::uint64_t code = std::uint64_t{random.below(10 + (20 * (seed % 8)))} << (seed % 50);
      const int value = static_cast<int>(random.below(3));
      const auto same = [&](int each) { return each == value; };
      const bool present = expected.contains({code, value});
      if ((table.find(code, same) != nullptr) != present) FAIL("they disagree at step ", step);
      if (present || random.one_in(3)) {
        table.erase(code, same);
        expected.erase({code, value});
      } else {
        table.insert(code, value);
        expected.insert({code, value});
      }
    }
    CHECK(table.size() == expected.size());
  }
}

}  // namespace
}  // namespace model
