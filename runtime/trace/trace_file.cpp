// Turns events into slices, and pairs of marks into arrows.
#include "amulet/runtime/trace/trace_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <concepts>
#include <cstring>
#include <vector>

#include "amulet/runtime/trace/json_text.hpp"
#include "amulet/runtime/trace/wording.hpp"

namespace amulet::detail {
namespace {

std::string as_json(std::string_view text) {
  JsonText json;
  json.value(text);
  return json.text();
}

/// Prints pieces of text and numbers, many times as fast as a format string for each event would.
class EventPrinter {
 public:
  /// Printed in microseconds, the format's unit.
  struct Nanoseconds {
    std::int64_t count;
  };
  struct Hexadecimal {
    std::uint64_t value;
  };

  explicit EventPrinter(OutputFile& file) : file_(file) {}

  [[gnu::always_inline]] void operator()(const auto&... pieces) { (print(pieces), ...); }

  void flush() {
    file_.write({buffer_.data(), cursor_});
    cursor_ = buffer_.data();
  }

 private:
  static constexpr std::size_t kBufferBytes = std::size_t{64} << 10;
  static constexpr std::size_t kLongestNumber = 24;

  [[gnu::always_inline]] void print(std::string_view text) {
    if (std::cmp_greater(text.size(), end_ - cursor_)) [[unlikely]] {
      flush();
      return file_.write(text);
    }
    char* const at = std::exchange(cursor_, cursor_ + text.size());
    std::memcpy(at, text.data(), text.size());
  }

  void print(std::integral auto number) {
    cursor_ = std::to_chars(room_for_number(), end_, number).ptr;
  }

  void print(Hexadecimal number) {
    cursor_ = std::to_chars(room_for_number(), end_, number.value, 16).ptr;
  }

  void print(Nanoseconds time) {
    const auto count = static_cast<std::uint64_t>(std::max<std::int64_t>(time.count, 0));
    char* at = std::to_chars(room_for_number(), end_, count / 1000).ptr;
    *at++ = '.';
    for (const unsigned place : {100, 10, 1}) {
      *at++ = static_cast<char>('0' + (count % 1000 / place % 10));
    }
    cursor_ = at;
  }

  char* room_for_number() {
    if (std::cmp_greater(kLongestNumber, end_ - cursor_)) flush();
    return cursor_;
  }

  OutputFile& file_;
  std::vector<char> buffer_ = std::vector<char>(kBufferBytes);
  char* cursor_ = buffer_.data();
  char* const end_ = cursor_ + kBufferBytes;
};

/// Events are written in the order of their ends, as viewers sort them anyway.
class TraceWriter {
 public:
  TraceWriter(OutputFile& file, const Summary& summary, std::span<const Recording> recordings)
      : print_(file), summary_(summary), recordings_(recordings) {
    for (const Handler* handler : all_handlers()) names_.push_back(as_json(display_name(*handler)));
    for (const Recording& recording : recordings) dropped_ += recording.dropped;
    find_arrows();
  }

  void write() {
    const RunFacts& facts = summary_.facts;
    JsonText about;
    about.object("program", facts.program, "simulated", facts.simulated, "dropped_events", dropped_,
                 "exit_code", facts.exit_code, "error", facts.error);
    print_(R"({"metadata":)", about.text(), R"(,"traceEvents":[)");
    for (int pe = 0; pe < summary_.num_pes(); ++pe) write_pe(pe);
    // Perfetto reads in pieces, and refuses one that starts after the last brace: so no newline.
    print_("\n]}");
    print_.flush();
  }

 private:
  using Kind = TraceEvent::Kind;
  using Nanoseconds = EventPrinter::Nanoseconds;

  /// Drawn only if both of its ends were kept and it points forward in time, as viewers require.
  struct Arrow {
    const TraceEvent* tail = nullptr;
    const TraceEvent* head = nullptr;
  };

  /// A message may be received several times, and its arrow ends at the last: the run, if any.
  void find_arrows() {
    for (const Recording& recording : recordings_) {
      std::vector<Arrow>& sent = arrows_.emplace_back();
      for (const TraceEvent& event : recording.events) {
        if (event.kind == Kind::send) sent.push_back({.tail = &event});
      }
    }
    for (const Recording& recording : recordings_) {
      for (const TraceEvent& event : recording.events) {
        if (event.kind == Kind::send || event.kind == Kind::forward) continue;
        Arrow* arrow = arrow_of(event.mark);
        if (arrow == nullptr || event.time <= arrow->tail->time) continue;
        if (arrow->head == nullptr || arrow->head->time <= event.time) arrow->head = &event;
      }
    }
  }

  /// A PE's marks are consecutive, but for the one gap that truncation leaves in the middle. So a
  /// mark is found by its distance from the first or from the last.
  Arrow* arrow_of(std::uint64_t mark) {
    if (mark == 0) return nullptr;
    std::vector<Arrow>& sent = arrows_[sender_of(mark)];
    if (sent.empty()) return nullptr;
    for (const std::uint64_t at :
         {mark - sent.front().tail->mark, sent.size() - 1 - (sent.back().tail->mark - mark)}) {
      if (at < sent.size() && sent[at].tail->mark == mark) return &sent[at];
    }
    return nullptr;
  }

  void write_pe(int pe) {
    const Recording& recording = recordings_[pe];
    const int process = pe / summary_.facts.pes_per_process;
    // Viewers take id 0 for the kernel's, and a thread with its process's id for the main one.
    track_ = fmt::format(R"(,"pid":{},"tid":{},"ts":)", summary_.num_pes() + process + 1, pe + 1);
    if (pe % summary_.facts.pes_per_process == 0) {
      name_track("process",
                 fmt::format("process {}{}{}", process,
                             summary_.facts.simulated ? " (simulated: times are modelled)" : "",
                             dropped_ != 0 ? " (truncated)" : ""),
                 process);
    }
    name_track("thread", fmt::format("PE {}", pe), pe);

    regions_.clear();
    for (const RegionTally& region : recording.regions) regions_.push_back(as_json(region.name));
    objects_.clear();
    for (const std::string& name : recording.object_names) objects_.push_back(as_json(name));
    for (const TraceEvent& event : recording.events) write_event(event);

    if (recording.dropped != 0) {
      const std::size_t gap = recording.events.size() / 2;
      span("truncated",
           as_json(fmt::format("truncated: PE {} dropped {} events; raise +trace-limit", pe,
                               count_text(recording.dropped))),
           recording.events[gap - 1].end(), recording.events[gap].end());
    }
    if (pe == 0) write_milestones();
  }

  void write_milestones() {
    for (const BalancingSummary& balancing : summary_.balancings) {
      start("i", "balance", R"("balance")", balancing.time);
      print_(R"(,"s":"g","args":{"balancer":)", as_json(balancing.balancer), R"(,"moved":)",
             balancing.moved, "}}");
    }
    if (summary_.facts.error.empty()) return;
    start("i", "error", R"("the job failed")", summary_.elapsed);
    print_(R"(,"s":"g","args":{"error":)", as_json(summary_.facts.error), "}}");
  }

  void write_event(const TraceEvent& event) {
    switch (event.kind) {
      case Kind::call:
        return write_run("call", event);
      case Kind::resumption:
        return write_run("resumption", event);
      case Kind::region:
        start("X", "region", regions_[event.name], event.time);
        return print_(R"(,"dur":)", Nanoseconds{event.amount}, "}");
      case Kind::spanning_region:
        return span("region", regions_[event.name], event.time, event.end());
      case Kind::send:
        return write_message(R"("send")", "to", event);
      case Kind::forward:
        return write_message(R"("forward")", "to", event);
      case Kind::receive:
        return write_message(R"("receive")", "from", event);
      case Kind::bundle:
        return write_tracepoint(R"("bundle")", "to", event);
      case Kind::unbundle:
        return write_tracepoint(R"("unbundle")", "from", event);
      case Kind::relay:
        return write_tracepoint(R"("relay")", "to", event);
      case Kind::migration:
        return write_tracepoint(R"("migration")", "to", event);
      case Kind::scope_begun:
        return write_scope("b", event);
      case Kind::scope_ended:
        return write_scope("e", event);
    }
  }

  void write_run(std::string_view category, const TraceEvent& event) {
    start("X", category, names_[event.name], event.time);
    print_(R"(,"dur":)", Nanoseconds{event.amount});
    write_arrow_end(event);
    if (event.collection != 0) print_(R"(,"args":{"object":)", objects_[event.index], "}");
    print_("}");
  }

  /// A slice with no length, because an arrow can only start or end in a slice.
  void write_message(std::string_view name, std::string_view way, const TraceEvent& event) {
    start("X", "message", name, event.time);
    write_arrow_end(event);
    print_(R"(,"dur":0,"args":{"method":)", names_[event.name], ",\"", way, "\":", event.peer,
           R"(,"bytes":)", event.amount, "}}");
  }

  void write_tracepoint(std::string_view name, std::string_view way, const TraceEvent& event) {
    start("i", "machine", name, event.time);
    print_(R"(,"s":"t","args":{")", way, "\":", event.peer, R"(,"bytes":)", event.amount, "}}");
  }

  /// One end of a span that may overlap others. Its id is the scope's name in a deadlock report.
  void write_scope(std::string_view phase, const TraceEvent& event) {
    start(phase, "scope", R"("finish")", event.time);
    print_(R"(,"id":")", event.peer, ".", event.amount, "\"}");
  }

  /// As part of the slice itself. A separate flow event would be tied to a slice by its time alone.
  void write_arrow_end(const TraceEvent& event) {
    const Arrow* arrow = arrow_of(event.mark);
    if (arrow == nullptr || arrow->head == nullptr) return;
    if (&event != arrow->tail && &event != arrow->head) return;
    print_(R"(,"bind_id":"0x)", EventPrinter::Hexadecimal{event.mark});
    &event == arrow->tail ? print_(R"(","flow_out":true)") : print_(R"(","flow_in":true)");
  }

  /// A stretch that need not nest with the PE's slices, and so gets a track of its own.
  void span(std::string_view category, std::string_view name, std::int64_t from, std::int64_t to) {
    ++spans_;
    for (const auto& [phase, time] : {std::pair("b", from), {"e", to}}) {
      start(phase, category, name, time);
      print_(R"(,"id2":{"local":"0x)", EventPrinter::Hexadecimal{spans_}, R"("}})");
    }
  }

  void name_track(std::string_view kind, std::string_view name, int order) {
    start("M", "__metadata", fmt::format("\"{}_name\"", kind), 0);
    print_(R"(,"args":{"name":)", as_json(name), "}}");
    start("M", "__metadata", fmt::format("\"{}_sort_index\"", kind), 0);
    print_(R"(,"args":{"sort_index":)", order, "}}");
  }

  /// Leaves the event's object open. `name` is JSON already.
  [[gnu::always_inline]] void start(std::string_view phase, std::string_view category,
                                    std::string_view name, std::int64_t time) {
    if (std::exchange(started_, true)) print_(",");
    print_("\n{\"ph\":\"", phase, R"(","cat":")", category, R"(","name":)", name, track_,
           Nanoseconds{time});
  }

  EventPrinter print_;
  const Summary& summary_;
  std::span<const Recording> recordings_;
  std::uint64_t dropped_ = 0;
  std::vector<std::vector<Arrow>> arrows_;  ///< By sender, in the order of their marks.
  std::vector<std::string> names_;          ///< Of handlers. Like the next two, as JSON.
  std::vector<std::string> regions_;        ///< Of the PE being written.
  std::vector<std::string> objects_;
  std::string track_;  ///< The current PE's pid and tid, and the key of the timestamp.
  bool started_ = false;
  std::uint64_t spans_ = 0;
};

}  // namespace

void write_trace(OutputFile& file, const Summary& summary, std::span<const Recording> recordings) {
  TraceWriter(file, summary, recordings).write();
}

}  // namespace amulet::detail
