// Puts the page, its style, its script and the figures into one file.
#include <fmt/format.h>

#include <string_view>

#include "amulet/runtime/trace/summary.hpp"

namespace amulet::detail {
namespace {

constexpr std::string_view kPageHtml =
#include "runtime/trace/report.html.inc"
    ;
constexpr std::string_view kPageStyle =
#include "runtime/trace/report.css.inc"
    ;
constexpr std::string_view kPageScript =
#include "runtime/trace/report.js.inc"
    ;

}  // namespace

std::string report_page(const Summary& summary) {
  // Only a < can end a script element or start a comment in it, and JSON has it only in strings.
  std::string figures;
  for (const char each : stats_json(summary)) {
    figures += each == '<' ? "\\u003c" : std::string_view(&each, 1);
  }
  return fmt::format(fmt::runtime(kPageHtml), fmt::arg("style", kPageStyle),
                     fmt::arg("figures", figures), fmt::arg("script", kPageScript));
}

}  // namespace amulet::detail
