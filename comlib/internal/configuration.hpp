// What +config and +via say, and the kinds of strategy that they can name.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "amulet/comlib/define.hpp"

namespace amulet::detail {

/// The built-in kinds, and then those that the program has defined.
std::vector<StrategyKind>& strategy_kinds();
/// Throws, with the nearest name, if there is none.
const StrategyKind& kind_named(std::string_view name);
std::string describe_kinds();

/// Some text, and where it was written: "comlib.toml:7" or "+via x=ring".
struct Written {
  std::string text;
  std::string where;
};

/// The name of the strategy for all traffic that has no other.
inline constexpr std::string_view kAllTraffic = "*";

/// One table of a file, or one +via.
struct Directive {
  Written name;
  Written kind;
  std::vector<std::pair<std::string, Written>> options;
  std::vector<Written> methods;
};

/// These two check the form only.
std::vector<Directive> read_toml(std::string_view text, const std::string& path);
Directive read_via(const std::string& text);

class Configuration {
 public:
  /// Each beats those added before it. Throws an Error that says where a mistake is.
  void add(Directive directive);
  /// The routes of methods, by handler; empty if none is attached.
  std::vector<Route> attachments() const;
  bool mentions(const std::string& name) const;

  /// The kind and value that a route runs with.
  std::pair<const StrategyKind*, PackedValue> resolve(const RouteSpec& spec) const;
  const std::vector<Directive>& directives() const { return directives_; }

 private:
  std::vector<Directive> directives_;
};

}  // namespace amulet::detail
