// Turns events into slices, and pairs of marks into arrows.
#include "amulet/runtime/trace/trace_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <iterator>
#include <tuple>

#include "amulet/runtime/trace/json_text.hpp"
#include "amulet/runtime/trace/wording.hpp"

namespace amulet::detail {
namespace {

std::string as_json(std::string_view text) {
  JsonText json;
  json.value(text);
  return json.text();
}

/// The format's unit is the microsecond.
std::string microseconds(std::int64_t nanoseconds) {
  nanoseconds = std::max<std::int64_t>(nanoseconds, 0);
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

class TraceWriter {
 public:
  TraceWriter(OutputFile& file, const Summary& summary, std::span<const Recording> recordings)
      : file_(file), summary_(summary), recordings_(recordings) {
    for (const Handler* handler : all_handlers()) names_.push_back(as_json(display_name(*handler)));
  }

  void write() {
    std::uint64_t dropped = 0;
    for (const Recording& recording : recordings_) dropped += recording.dropped;
    const RunFacts& facts = summary_.facts;
    label_ = fmt::format("{}{}", facts.simulated ? " (simulated: times are modelled)" : "",
                         dropped != 0 ? " (truncated)" : "");
    find_arrows();
    text_ = R"({"traceEvents":[)";
    for (int pe = 0; pe < summary_.num_pes(); ++pe) write_pe(pe);
    JsonText about;
    about.object("program", facts.program, "simulated", facts.simulated, "dropped_events", dropped,
                 "exit_code", facts.exit_code, "error", facts.error);
    add("\n],\"otherData\":{}}}\n", about.text());
    file_.write(text_);
  }

 private:
  using Kind = TraceEvent::Kind;

  /// Drawn only if both of its ends were kept and it points forward in time, as viewers require.
  struct Arrow {
    std::size_t id = 0;
    std::int64_t start = 0;
    const TraceEvent* head = nullptr;
  };

  /// A message may be received several times, and its arrow ends at the last: the run, if any.
  void find_arrows() {
    for (const Recording& recording : recordings_) {
      for (const TraceEvent& event : recording.events) {
        if (event.kind != Kind::send) continue;
        arrows_.emplace(event.mark, Arrow{arrows_.size() + 1, event.time});
      }
    }
    for (const Recording& recording : recordings_) {
      for (const TraceEvent& event : recording.events) {
        if (event.kind == Kind::send || event.kind == Kind::forward) continue;
        const auto arrow = arrows_.find(event.mark);
        if (arrow == arrows_.end() || event.time <= arrow->second.start) continue;
        const TraceEvent*& head = arrow->second.head;
        if (head == nullptr || head->time <= event.time) head = &event;
      }
    }
  }

  void write_pe(int pe) {
    const Recording& recording = recordings_[pe];
    const int process = pe / summary_.facts.pes_per_process;
    // Viewers take id 0 for the kernel's, and a thread with its process's id for the main one.
    place_ = fmt::format(R"("pid":{},"tid":{})", summary_.num_pes() + process + 1, pe + 1);
    if (pe % summary_.facts.pes_per_process == 0) {
      name_track("process", fmt::format("process {}{}", process, label_), process);
    }
    name_track("thread", fmt::format("PE {}", pe), pe);

    std::vector<const TraceEvent*> events;
    for (const TraceEvent& event : recording.events) events.push_back(&event);
    // A slice goes before what it encloses.
    std::ranges::stable_sort(events, {}, [](const TraceEvent* event) {
      return std::tuple(event->time, -event->end(), event->kind > Kind::resumption);
    });
    for (const TraceEvent* event : events) write_event(recording, *event);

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
      start('i', "balance", R"("balance")", balancing.time);
      add(R"(,"s":"g","args":{{"balancer":{},"moved":{}}}}})", as_json(balancing.balancer),
          balancing.moved);
    }
    if (summary_.facts.error.empty()) return;
    start('i', "error", R"("the job failed")", summary_.elapsed);
    add(R"(,"s":"g","args":{{"error":{}}}}})", as_json(summary_.facts.error));
  }

  void write_event(const Recording& recording, const TraceEvent& event) {
    const auto region_name = [&] { return as_json(recording.regions[event.name].name); };
    switch (event.kind) {
      case Kind::call:
      case Kind::resumption:
        write_run(recording, event);
        break;
      case Kind::region:
        start('X', "region", region_name(), event.time);
        return add(R"(,"dur":{}}})", microseconds(event.amount));
      case Kind::spanning_region:
        return span("region", region_name(), event.time, event.end());
      case Kind::send:
        write_message("send", "to", event);
        break;
      case Kind::forward:
        return write_message("forward", "to", event);
      case Kind::receive:
        write_message("receive", "from", event);
        break;
      case Kind::bundle:
        return write_tracepoint("bundle", "to", event);
      case Kind::unbundle:
        return write_tracepoint("unbundle", "from", event);
      case Kind::relay:
        return write_tracepoint("relay", "to", event);
      case Kind::migration:
        return write_tracepoint("migration", "to", event);
    }
    write_arrow_end(event);
  }

  void write_run(const Recording& recording, const TraceEvent& event) {
    start('X', event.kind == Kind::call ? "call" : "resumption", names_[event.name], event.time);
    add(R"(,"dur":{})", microseconds(event.amount));
    const auto object = recording.object_names.find({event.collection, event.index});
    if (object != recording.object_names.end()) {
      add(R"(,"args":{{"object":{}}})", as_json(object->second));
    }
    text_ += '}';
  }

  /// A slice with no length, because an arrow can only start or end in a slice.
  void write_message(std::string_view verb, std::string_view way, const TraceEvent& event) {
    start('X', verb, fmt::format("\"{}\"", verb), event.time);
    add(R"(,"dur":0,"args":{{"method":{},"{}":{},"bytes":{}}}}})", names_[event.name], way,
        event.peer, event.amount);
  }

  void write_tracepoint(std::string_view name, std::string_view way, const TraceEvent& event) {
    start('i', "machine", fmt::format("\"{}\"", name), event.time);
    add(R"(,"s":"t","args":{{"{}":{},"bytes":{}}}}})", way, event.peer, event.amount);
  }

  void write_arrow_end(const TraceEvent& event) {
    const auto found = arrows_.find(event.mark);
    if (found == arrows_.end() || found->second.head == nullptr) return;
    const bool tail = event.kind == Kind::send;
    if (!tail && found->second.head != &event) return;
    start(tail ? 's' : 'f', "message", R"("message")", event.time);
    add(R"(,"id":{}{}}})", found->second.id, tail ? "" : R"(,"bp":"e")");
  }

  /// A stretch that need not nest with the PE's slices, and so gets a track of its own.
  void span(std::string_view category, std::string_view name, std::int64_t from, std::int64_t to) {
    ++spans_;
    for (const auto& [phase, time] : {std::pair('b', from), {'e', to}}) {
      start(phase, category, name, time);
      add(R"(,"id2":{{"local":"{:#x}"}}}})", spans_);
    }
  }

  void name_track(std::string_view kind, std::string_view name, int order) {
    start('M', "__metadata", fmt::format("\"{}_name\"", kind), 0);
    add(R"(,"args":{{"name":{}}}}})", as_json(name));
    start('M', "__metadata", fmt::format("\"{}_sort_index\"", kind), 0);
    add(R"(,"args":{{"sort_index":{}}}}})", order);
  }

  /// Leaves the event's object open. `name` is JSON already.
  void start(char phase, std::string_view category, std::string_view name, std::int64_t time) {
    constexpr std::size_t kPieceBytes = std::size_t{1} << 20;
    if (text_.size() > kPieceBytes) {
      file_.write(text_);
      text_.clear();
    }
    add(R"({}{{"ph":"{}","cat":"{}","name":{},{},"ts":{})", std::exchange(separator_, ",\n"), phase,
        category, name, place_, microseconds(time));
  }

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(text_), format, std::forward<Args>(args)...);
  }

  OutputFile& file_;
  const Summary& summary_;
  std::span<const Recording> recordings_;
  std::vector<std::string> names_;
  boost::unordered_flat_map<std::uint64_t, Arrow> arrows_;
  std::string label_;
  std::string place_;
  std::string text_;
  std::string_view separator_ = "\n";
  std::uint64_t spans_ = 0;
};

}  // namespace

void write_trace(OutputFile& file, const Summary& summary, std::span<const Recording> recordings) {
  TraceWriter(file, summary, recordings).write();
}

}  // namespace amulet::detail
