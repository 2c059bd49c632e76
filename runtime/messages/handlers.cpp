// Numbers the registered handlers, and names them for people.
#include "amulet/runtime/messages/handlers.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "amulet/pup/error.hpp"
#include "amulet/pup/type_name.hpp"
#include "amulet/runtime/machine/record.hpp"

namespace amulet::detail {
namespace {

constinit Handler* registered = nullptr;

std::vector<const Handler*> number_handlers() {
  std::vector<Handler*> sorted;
  for (Handler* handler = registered; handler != nullptr; handler = handler->next) {
    sorted.push_back(handler);
  }
  if (sorted.size() > record::kTaken) {
    throw Error(fmt::format("this program has {} remote methods; the limit is {}", sorted.size(),
                            record::kTaken));
  }
  std::ranges::sort(sorted, {}, &Handler::key);
  const auto twin = std::ranges::adjacent_find(sorted, {}, &Handler::key);
  if (twin != sorted.end()) {
    throw Error(fmt::format(
        "two source files each define {} in an anonymous namespace, and messages cannot tell "
        "them apart; rename one",
        (*twin)->name()));
  }
  for (std::size_t i = 0; i < sorted.size(); ++i) sorted[i]->id = static_cast<HandlerId>(i);
  return {sorted.begin(), sorted.end()};
}

/// Where the parameter list of a demangled function starts.
std::size_t parameters_start(std::string_view signature) {
  int depth = 0;
  for (std::size_t i = signature.rfind(')') + 1; i-- > 0;) {
    if (signature[i] == ')') ++depth;
    if (signature[i] == '(' && --depth == 0) return i;
  }
  return signature.size();
}

}  // namespace

std::uint64_t hash_bytes(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

RegisteredHandler::RegisteredHandler(const Handler& description) : Handler(description) {
  // The top bit is left for callers, to tell keys from other ids.
  key = hash_bytes(std::as_bytes(std::span(std::string_view(identity->name())))) >> 1;
  next = std::exchange(registered, this);
}

std::string Handler::name() const {
  std::string full = demangle(label->name());
  for (const std::string_view noise : {"amulet::detail::", "[abi:cxx11]"}) {
    for (auto at = full.find(noise); at != std::string::npos; at = full.find(noise)) {
      full.erase(at, noise.size());
    }
  }
  constexpr std::string_view kPrefix = "Named<&";
  if (!full.starts_with(kPrefix)) return full;
  std::string_view name = std::string_view(full).substr(kPrefix.size());
  name = name.substr(0, name.find_last_not_of(' ', name.size() - 2) + 1);
  if (name.starts_with('(')) {  // The demangler spells out some signatures.
    name = name.substr(1, name.size() - 2);
    name = name.substr(0, parameters_start(name));
  }
  return std::string(name);
}

std::span<const Handler* const> all_handlers() {
  static const std::vector<const Handler*> handlers = number_handlers();
  return handlers;
}

std::uint64_t handlers_digest() {
  std::vector<std::uint64_t> keys;
  for (const Handler* handler : all_handlers()) keys.push_back(handler->key);
  return hash_bytes(std::as_bytes(std::span(keys)));
}

const Handler& handler_with_key(std::uint64_t key) {
  const auto handlers = all_handlers();
  const auto found = std::ranges::lower_bound(handlers, key, {}, &Handler::key);
  if (found == handlers.end() || (*found)->key != key) {
    throw Error(fmt::format("this program has no method or class with the key {:016x}", key));
  }
  return **found;
}

const Handler& handler_with_id(HandlerId id) {
  const auto handlers = all_handlers();
  if (id >= handlers.size()) throw Error(fmt::format("a message names no known method ({})", id));
  return *handlers[id];
}

}  // namespace amulet::detail
