// Turns a call's arguments into a message's body, and a body back into parameters.
//
// A parameter travels as its wire type: the type that owns what it names. A run of flat values is
// a count and then the values, aligned, so that a span can view them where they lie. A large run
// that need not be copied is one of the body's parts instead.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "amulet/pup/pup.hpp"
#include "amulet/runtime/machine/lane.hpp"

namespace amulet::detail {

template <class T>
struct WireOf {
  using Type = T;
};
template <class E>
struct WireOf<std::span<const E>> {
  using Type = std::vector<E>;
};
template <>
struct WireOf<std::string_view> {
  using Type = std::string;
};
template <class Parameter>
using Wire = typename WireOf<std::remove_cvref_t<Parameter>>::Type;

template <class W>
inline constexpr bool is_vector = false;
template <class E>
inline constexpr bool is_vector<std::vector<E>> = true;

template <class W>
concept FlatRun =
    std::is_same_v<W, std::string> || (is_vector<W> && is_flat<typename W::value_type> &&
                                       alignof(typename W::value_type) <= kBodyAlignment);

/// Whether `Argument` is a contiguous range of what the vector or string `W` holds.
template <class Argument, class W>
concept RangeFor = (is_vector<W> || std::is_same_v<W, std::string>) &&
                   std::ranges::contiguous_range<Argument> && std::ranges::sized_range<Argument> &&
                   std::is_same_v<std::ranges::range_value_t<Argument>, typename W::value_type>;

template <class Argument, class Parameter>
concept Feeds = std::is_convertible_v<Argument, Wire<Parameter>> ||
                std::is_same_v<std::remove_cvref_t<Argument>, Wire<Parameter>> ||
                std::is_convertible_v<Argument, Parameter> || RangeFor<Argument, Wire<Parameter>>;

/// A parameter that points into the message.
template <class Parameter>
inline constexpr bool is_view =
    FlatRun<Wire<Parameter>> && !std::is_same_v<Wire<Parameter>, std::remove_cvref_t<Parameter>>;

/// What holds a parameter's value while its method runs.
template <class Parameter>
using Holder =
    std::conditional_t<is_view<Parameter>, std::remove_cvref_t<Parameter>, Wire<Parameter>>;

/// Specialized for a library's type that owns a run of flat values, beside a shape. It has
/// `stage(argument)`, which returns a ShapedRun, and `read(reader)`.
template <class W>
struct ShapedCodec {};

template <class W>
concept Shaped = requires { &ShapedCodec<W>::read; };

/// A moved vector or string, kept alive as a part of a message.
template <class W>
struct Adopted : Blob {
  explicit Adopted(W&& moved) : value(std::move(moved)) { release = &drop; }
  static void drop(Blob* blob) noexcept { delete static_cast<Adopted*>(blob); }

  W value;
};

/// A flat argument on its way into a body.
struct Run {
  static constexpr std::uint64_t kInPart = std::uint64_t{1} << 63;

  Bytes bytes;
  std::size_t alignment = 1;
  void* movable = nullptr;
  SharedBytes (*adopt)(void*) = nullptr;
  /// For a parameter that owns its values: copies them into what the receiver can take over.
  SharedBytes (*clone)(Bytes) = nullptr;
  bool in_part = false;

  /// Becomes one of `parts`, if it is large and that takes no copy; or, for one receiver
  /// `in_process`, if that saves the receiver's copy.
  void detach(std::vector<SharedBytes>& parts, bool in_process);
};

struct ShapedRun : Run {
  std::array<std::int64_t, 2> shape{};
};

template <class W>
SharedBytes adopt_run(void* movable) {
  auto* blob = new Adopted<W>(std::move(*static_cast<W*>(movable)));
  const auto count = static_cast<std::size_t>(blob->value.size());
  return {blob, std::as_bytes(std::span(blob->value.data(), count))};
}

template <class W>
SharedBytes clone_run(Bytes bytes) {
  const auto* first = reinterpret_cast<const typename W::value_type*>(bytes.data());
  W copy(first, first + (bytes.size() / sizeof *first));
  return adopt_run<W>(&copy);
}

/// A flat argument that had to be converted first.
template <class W>
struct OwnedRun : Run {
  explicit OwnedRun(W converted) : value(std::move(converted)) {
    bytes = std::as_bytes(std::span(value));
    alignment = alignof(typename W::value_type);
    movable = &value;
    adopt = &adopt_run<W>;
  }
  OwnedRun(OwnedRun&&) = delete;

  W value;
};

template <class To>
To convert_implicitly(std::type_identity_t<To> value) {
  return value;
}

/// `value`, which feeds the wire type `W`, as a `W`.
template <class W, class Value>
W to_wire(Value&& value) {
  expect_unsliced<W>({&typeid(W)}, value);
  if constexpr (std::is_convertible_v<Value, W>) {
    return convert_implicitly<W>(std::forward<Value>(value));
  } else {
    return W(std::ranges::begin(value), std::ranges::end(value));
  }
}

/// `argument` in the form in which it is packed for `Parameter`. It may refer to the argument.
template <class Parameter, class Argument>
decltype(auto) stage(Argument&& argument) {
  using W = Wire<Parameter>;
  if constexpr (FlatRun<W>) {
    constexpr std::size_t kAlignment = alignof(typename W::value_type);
    [[maybe_unused]] constexpr auto kClone = is_view<Parameter> ? nullptr : &clone_run<W>;
    if constexpr (std::is_same_v<Argument, W>) {
      return Run{std::as_bytes(std::span(argument)), kAlignment, &argument, &adopt_run<W>};
    } else if constexpr (std::is_same_v<W, std::string> &&
                         std::is_convertible_v<Argument, std::string_view>) {
      return Run{std::as_bytes(std::span(std::string_view(argument))), kAlignment, {}, {}, kClone};
    } else if constexpr (RangeFor<Argument, W>) {
      expect_unsliced<W>({}, argument);
      return Run{std::as_bytes(std::span(std::ranges::data(argument), std::ranges::size(argument))),
                 kAlignment,
                 {},
                 {},
                 kClone};
    } else if constexpr (std::is_convertible_v<Argument, W>) {
      return OwnedRun<W>(std::forward<Argument>(argument));
    } else {
      const auto view = convert_implicitly<Parameter>(std::forward<Argument>(argument));
      return Run{std::as_bytes(std::span(view)), kAlignment};
    }
  } else if constexpr (Shaped<W>) {
    return ShapedCodec<W>::stage(std::forward<Argument>(argument));
  } else if constexpr (std::is_same_v<std::remove_cvref_t<Argument>, W>) {
    return static_cast<const W&>(argument);
  } else {
    return to_wire<W>(std::forward<Argument>(argument));
  }
}

constexpr std::size_t padding_at(std::size_t offset, std::size_t alignment) {
  return -offset & (alignment - 1);
}

template <class Staged>
[[gnu::always_inline]] inline void measure(Sizer& sizer, const Staged& staged) {
  if constexpr (std::is_base_of_v<ShapedRun, Staged>) sizer | staged.shape;
  if constexpr (std::is_base_of_v<Run, Staged>) {
    sizer | std::uint64_t{};
    if (staged.in_part) return;
    sizer.raw(staged.bytes.data(), padding_at(sizer.size(), staged.alignment));
    sizer.raw(staged.bytes.data(), staged.bytes.size());
  } else {
    sizer | staged;
  }
}

/// `lane` is the one that `body` lies in, if any.
template <class Staged>
[[gnu::always_inline]] inline void write(Packer& packer, std::span<std::byte> body,
                                         [[maybe_unused]] const Lane* lane, const Staged& staged) {
  if constexpr (std::is_base_of_v<ShapedRun, Staged>) packer | staged.shape;
  if constexpr (std::is_base_of_v<Run, Staged>) {
    packer | std::uint64_t{staged.in_part ? Run::kInPart : staged.bytes.size()};
    if (staged.in_part) return;
    const std::size_t offset = body.size() - packer.remaining();
    for (auto left = padding_at(offset, staged.alignment); left > 0; --left) packer | std::byte{};
    const std::size_t size = staged.bytes.size();
    if (lane != nullptr && size <= packer.remaining()) {
      const std::span<std::byte> room = body.last(packer.remaining());
      lane->copy(room.data(), staged.bytes);
      packer = Packer(room.data() + size, room.size() - size);
    } else {
      packer.raw(staged.bytes.data(), size);
    }
  } else {
    packer | staged;
  }
}

template <class... Staged>
[[gnu::always_inline]] inline std::size_t body_size(const Staged&... staged) {
  Sizer sizer;
  (measure(sizer, staged), ...);
  return sizer.size();
}

template <class... Staged>
[[gnu::always_inline]] inline void write_body([[maybe_unused]] const Lane* lane, std::byte* out,
                                              std::size_t size, const Staged&... staged) {
  Packer packer(out, size);
  (write(packer, {out, size}, lane, staged), ...);
  packer.expect_end();
}

template <class Staged>
void detach(Staged& staged, std::vector<SharedBytes>& parts, bool in_process) {
  if constexpr (std::is_base_of_v<Run, Staged>) staged.detach(parts, in_process);
}

/// Packs a body into memory of its own. `in_process` is for `Run::detach`.
template <class... Staged>
[[gnu::noinline]] OwnedBody pack_apart([[maybe_unused]] bool in_process, Staged&... staged) {
  OwnedBody body;
  (detach(staged, body.parts, in_process), ...);
  if (const std::size_t size = body_size(staged...); size != 0) {
    body.bytes = allocate_bytes(size);
    write_body(nullptr, writable(body.bytes), size, staged...);
  }
  return body;
}

template <class... Staged>
OwnedBody pack_body(Staged&&... staged) {
  return pack_apart(false, staged...);
}

// These call the present PE's Outbox: admit, abandon, begin_packing and end_packing.
void admit_operation();
void abandon_message() noexcept;
void begin_packing() noexcept;
void end_packing() noexcept;

/// Calls `send` with `body`, but lets go of it before another thread can see it. A receiver may
/// take over a moved buffer only if nobody else holds it.
void give_away(OwnedBody body, const std::function<void(const Body&)>& send);

template <class Destination, class... Staged>
[[gnu::noinline]] void emit_apart(const Destination& destination, Staged&&... staged) {
  const bool in_process = destination.prepare_to_send();
  give_away(pack_apart(in_process, staged...), [&](const Body& body) { destination.send(body); });
}

/// Keeps the address of a caller's variable from escaping. It would then live in memory, and each
/// turn of a sending loop would wait to load it until the last send had found its lane.
template <class Staged>
[[gnu::always_inline]] inline decltype(auto) copy_if_small(Staged& staged) {
  constexpr std::size_t kSmall = 32;
  if constexpr (sizeof(Staged) <= kSmall && std::is_trivially_copy_constructible_v<Staged> &&
                is_flat<std::remove_const_t<Staged>>) {
    return std::remove_const_t<Staged>(staged);
  } else {
    return staged;
  }
}

/// Sends a message whose body is `staged`. A destination has three functions:
///
///   open(size)         starts the message in its lane, if it can
///   prepare_to_send()  if it cannot: may throw, and tells if the receiver is in this process
///   send(body)         then takes the body, packed apart
template <class Destination, class... Staged>
[[gnu::always_inline]] inline void emit(const Destination& destination, Staged&&... staged) {
  const std::size_t size = body_size(staged...);
  const OpenRecord opening = destination.open(size);
  if (!opening) [[unlikely]] {
    return emit_apart(Destination(destination), copy_if_small(staged)...);
  }
  constexpr bool kMayRunPups = !((std::is_base_of_v<Run, std::remove_cvref_t<Staged>> ||
                                  is_flat<std::remove_cvref_t<Staged>>) &&
                                 ...);
  if constexpr (kMayRunPups) begin_packing();
  try {
    write_body(opening.lane, opening.body, size, staged...);
  } catch (...) {
    abandon_message();
    throw;
  }
  opening.commit(size);
  if constexpr (kMayRunPups) end_packing();
}

/// Reads parameters in order.
class BodyReader {
 public:
  /// With `last_use`, nothing reads the body again, so a moved buffer may be moved on.
  BodyReader(const Body& body, bool last_use)
      : body_(body), unpacker_(body.bytes), last_use_(last_use) {}

  template <class Parameter>
  [[gnu::always_inline]] Holder<Parameter> read() {
    using W = Wire<Parameter>;
    if constexpr (FlatRun<W>) {
      using E = typename W::value_type;
      const Found found = find_run(sizeof(E), alignof(E), is_view<Parameter>);
      const auto* first = reinterpret_cast<const E*>(found.bytes.data());
      const std::size_t count = found.bytes.size() / sizeof(E);
      if constexpr (is_view<Parameter>) {
        return {first, count};
      } else {
        W* moved = found.moved<W>();
        if (moved != nullptr && moved->size() == count) return std::move(*moved);
        return W(first, first + count);
      }
    } else if constexpr (Shaped<W>) {
      return ShapedCodec<W>::read(*this);
    } else {
      W value = Access::make<W>();
      unpacker_ | value;
      return value;
    }
  }

  /// Throws if anything is left.
  [[gnu::always_inline]] void finish() const { unpacker_.expect_end(); }
  bool has_more() const { return unpacker_.remaining() != 0; }

 private:
  template <class>
  friend struct ShapedCodec;

  struct Found {
    /// The sender's own value, if it was moved from within this process and may be moved on.
    template <class W>
    W* moved() const {
      if (sole_owner == nullptr || sole_owner->release != &Adopted<W>::drop) return nullptr;
      return &static_cast<Adopted<W>*>(sole_owner)->value;
    }

    Bytes bytes;
    Blob* sole_owner = nullptr;
  };

  [[gnu::always_inline]] Found find_run(std::size_t element_size, std::size_t alignment,
                                        bool borrowed) {
    std::uint64_t size = 0;
    unpacker_ | size;
    if (size == Run::kInPart) return take_part(body_, parts_taken_++, last_use_, borrowed);
    unpacker_.borrow(padding_at(body_.bytes.size() - unpacker_.remaining(), alignment));
    const Bytes bytes{unpacker_.borrow(size), size - size % element_size};
    if (borrowed && body_.owner != nullptr) lend(bytes, body_.owner);
    return {bytes};
  }

  static Found take_part(const Body& body, std::size_t which, bool last_use, bool borrowed);
  static void lend(Bytes bytes, Blob* owner);

  const Body& body_;
  Unpacker unpacker_;
  std::size_t parts_taken_ = 0;
  bool last_use_;
};

/// The values for a list of parameters.
template <class... Parameters>
[[gnu::always_inline]] inline std::tuple<Holder<Parameters>...> read_all(
    BodyReader& reader, Types<Parameters...> /*list*/) {
  std::tuple<Holder<Parameters>...> values{reader.template read<Parameters>()...};
  reader.finish();
  return values;
}

}  // namespace amulet::detail
