// Picks units, and tidies names.
#include "amulet/runtime/trace/wording.hpp"

#include <fmt/format.h>

#include <initializer_list>
#include <string_view>

namespace amulet::detail {
namespace {

std::string with_unit(double amount, double step, std::initializer_list<std::string_view> units) {
  const auto* unit = units.begin();
  for (; amount >= step && unit + 1 != units.end(); ++unit) amount /= step;
  int decimals = amount < 10 ? 2 : 1;
  if (amount >= 100 || unit == units.begin()) decimals = 0;
  return fmt::format("{:.{}f} {}", amount, decimals, *unit);
}

}  // namespace

std::string time_text(double nanoseconds) {
  return with_unit(nanoseconds, 1000, {"ns", "us", "ms", "s"});
}

std::string size_text(double bytes) {
  return with_unit(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
}

std::string count_text(std::uint64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string display_name(const Handler& handler) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)::";
  std::string name = handler.name();
  for (auto at = name.find(kAnonymous); at != std::string::npos; at = name.find(kAnonymous)) {
    name.erase(at, kAnonymous.size());
  }
  // A step of one of the runtime's services goes by the name of its member function.
  const std::size_t step = name.find("Step<&");
  if (!name.ends_with(">::run") || step == std::string::npos) return name;
  return name.substr(step + 6, name.find(',') - step - 6);
}

}  // namespace amulet::detail
