// Builds JSON text, with RapidJSON.
#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <cmath>
#include <concepts>
#include <ranges>
#include <string>
#include <string_view>

namespace amulet::detail {

class JsonText {
 public:
  /// Text, a truth value, a number, a range of values, or a function that writes one value.
  template <class Value>
  void value(const Value& given) {
    if constexpr (std::convertible_to<Value, std::string_view>) {
      const std::string_view text = given;
      writer_.String(text.empty() ? "" : text.data(), text.size());
    } else if constexpr (std::same_as<Value, bool>) {
      writer_.Bool(given);
    } else if constexpr (std::integral<Value>) {
      writer_.Int64(static_cast<std::int64_t>(given));
    } else if constexpr (std::floating_point<Value>) {
      std::isfinite(given) ? writer_.Double(given) : writer_.Null();
    } else if constexpr (std::ranges::range<Value>) {
      array(given, [&](const auto& item) { value(item); });
    } else {
      given();
    }
  }

  /// Takes keys and values by turns.
  void object(const auto&... fields) {
    writer_.StartObject();
    (value(fields), ...);
    writer_.EndObject();
  }

  void array(const auto& items, const auto& write_item) {
    writer_.StartArray();
    for (const auto& item : items) write_item(item);
    writer_.EndArray();
  }

  std::string text() const { return {buffer_.GetString(), buffer_.GetSize()}; }

 private:
  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_{buffer_};
};

}  // namespace amulet::detail
