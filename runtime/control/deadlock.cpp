// Gathers the deadlock report up the PE tree.
#include "amulet/runtime/control/deadlock.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <vector>

#include "amulet/runtime/control/pe_tree.hpp"
#include "amulet/runtime/control/shutdown.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

/// Of each kind, so that a thousand waiters do not crowd out the one cause.
constexpr std::size_t kMostLines = 200;

struct Lines {
  std::vector<std::string> kept;
  std::uint64_t left_out = 0;

  void add(const Lines& other) {
    const std::size_t taken = std::min(other.kept.size(), kMostLines - kept.size());
    kept.insert(kept.end(), other.kept.begin(),
                other.kept.begin() + static_cast<std::ptrdiff_t>(taken));
    left_out += other.left_out + other.kept.size() - taken;
  }

  std::string text() const {
    std::string text;
    for (const std::string& line : kept) text += "\n  " + line;
    if (left_out != 0) text += fmt::format("\n  and {} more of this kind", left_out);
    return text;
  }
};

struct Findings {
  Lines suspects;  ///< After main.
  Lines causes;
  Lines waiters;
};

void collect_findings(Pe& pe, const Message& message, const Findings& findings);

class Inquiry final : public Service {
 public:
  explicit Inquiry(Pe& pe) : pe_(pe), tree_(tree_links(pe.topology(), 0, pe.rank)) {}

  const std::vector<int>& children() const { return tree_.children; }

  void add(int from, const Findings& findings) {
    found_[from] = findings;
    if (found_.size() <= tree_.children.size()) return;
    Findings all;
    for (const auto& [pe, some] : found_) {
      all.suspects.add(some.suspects);
      all.waiters.add(some.waiters);
      all.causes.add(some.causes);
    }
    if (pe_.rank != 0) return post<&collect_findings>(pe_, tree_.parent, {}, all);
    pe_.service<Shutdown>().request(
        1, "deadlock: nothing is left to run, and the program has not ended." +
               all.suspects.text() + all.causes.text() + all.waiters.text());
  }

 private:
  Pe& pe_;
  TreeLinks tree_;
  std::map<int, Findings> found_;
};

void collect_findings(Pe& pe, const Message& message, const Findings& findings) {
  pe.service<Inquiry>().add(message.from, findings);
}

void prepare_inquiry(Pe& pe, const Message& /*message*/) {
  post_each<&prepare_inquiry>(pe, pe.service<Inquiry>().children(), {});
  pe.each_service([](Service& service) { service.prepare_report(); });
}

void inquire(Pe& pe, const Message& /*message*/) {
  post_each<&inquire>(pe, pe.service<Inquiry>().children(), {});
  Findings findings;
  for (const Activity* activity : pe.scheduler.activities()) {
    const Context& context = activity->context();
    const bool is_main = context.actor == nullptr && pe.rank == 0;
    const std::string line =
        report_line(pe.scheduler.name_of(context),
                    fmt::format("{}waits for {}", is_main ? "" : fmt::format("on PE {} ", pe.rank),
                                activity->waiting_on()->describe()));
    const bool leads = is_main || activity->waiting_on()->is_suspect();
    (leads ? findings.suspects : findings.waiters).kept.push_back(line);
  }
  pe.each_service([&](Service& service) { service.report(findings.causes.kept); });
  pe.service<Inquiry>().add(pe.rank, findings);
}

}  // namespace

void prepare_deadlock_report(Pe& pe) { post<&prepare_inquiry>(pe, 0, {}); }

void report_deadlock(Pe& pe) { post<&inquire>(pe, 0, {}); }

std::string report_line(std::string_view subject, std::string_view predicament) {
  return fmt::format("{:<12} {}", subject, predicament);
}

std::string count_of(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace amulet::detail
