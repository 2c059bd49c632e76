// A reduction's value so far.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "amulet/runtime/collectives/exact_accumulator.hpp"
#include "amulet/runtime/collectives/operations.hpp"
#include "amulet/runtime/machine/small_pool.hpp"
#include "amulet/runtime/messages/arguments.hpp"
#include "amulet/runtime/messages/handlers.hpp"

namespace amulet::detail {

class Partial : public Pooled {
 public:
  explicit Partial(const Handler& kind) : kind(kind) {}
  virtual ~Partial() = default;

  /// `other` is of the same kind, and is used up.
  virtual void merge(Partial& other) = 0;
  virtual void write(Sizer& sizer) const = 0;
  virtual void write(Packer& packer) const = 0;
  /// The final value, packed as an argument. It uses this up.
  virtual OwnedBody result() = 0;

  /// Its table is a ReadPartial.
  const Handler& kind;
};

using ReadPartial = std::unique_ptr<Partial> (*)(Unpacker&);

template <class Op, class V>
class Accumulator {
 public:
  Accumulator() = default;
  explicit Accumulator(V value) : value_(std::move(value)) {}

  void add(const Op& op, V& value) { combine(op, value_, value); }
  void merge(const Op& op, Accumulator& other) { combine(op, value_, other.value_); }
  V take() { return std::move(value_); }
  void pup(auto& p) { p | value_; }

 private:
  V value_ = Access::make<V>();
};

/// The value gives the structure and sums the integers; each floating-point part has an exact sum.
template <class V>
class Accumulator<ExactSum, V> {
 public:
  Accumulator() = default;
  explicit Accumulator(V value) : value_(std::move(value)) {
    each_real(value_, [&](double real) { sums_.emplace_back().add(real); });
  }

  void add(const ExactSum& /*op*/, V& value) {
    combine(IntegersOnly{}, value_, value);
    auto sum = sums_.begin();
    each_real(value, [&](double real) { (sum++)->add(real); });
  }
  void merge(const ExactSum& /*op*/, Accumulator& other) {
    combine(IntegersOnly{}, value_, other.value_);
    for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i].add(other.sums_[i]);
  }
  V take() {
    auto sum = sums_.begin();
    each_real(value_, [&]<class Real>(Real& real) {
      real = static_cast<Real>((sum++)->rounded(std::numeric_limits<Real>::digits));
    });
    return std::move(value_);
  }
  void pup(auto& p) { p | value_ | sums_; }

 private:
  /// A plain floating-point sum could overflow, and so trap, where the exact one does not.
  struct IntegersOnly {
    template <class Part>
      requires std::is_arithmetic_v<Part>
    Part operator()(Part a, [[maybe_unused]] Part b) const {
      if constexpr (std::is_floating_point_v<Part>) {
        return a;
      } else {
        return ExactSum{}(a, b);
      }
    }
  };

  /// Apart from the visitor's type, so that the error comes once.
  template <class Part>
  static void check_part() {
    static_assert(!std::is_same_v<Part, long double>, "amulet: exact_sum takes no long double.");
  }

  template <class Part, class Visit>
  static void each_real(Part& part, const Visit& visit) {
    check_part<Part>();
    if constexpr (std::is_floating_point_v<Part>) {
      visit(part);
    } else if constexpr (!std::is_arithmetic_v<Part>) {
      each_part(part, part, [&](auto& inner, auto&) { each_real(inner, visit); });
    }
  }

  V value_ = Access::make<V>();
  std::vector<ExactAccumulator> sums_;
};

template <class Op, class V>
struct FoldEntry;

template <class Op, class V>
class Fold final : public Partial {
 public:
  Fold(Op op, Accumulator<Op, V> sum)
      : Partial(handler_of<FoldEntry<Op, V>>), op_(std::move(op)), sum_(std::move(sum)) {}

  void add(V& value) { sum_.add(op_, value); }
  void merge(Partial& other) override { sum_.merge(op_, static_cast<Fold&>(other).sum_); }
  void write(Sizer& sizer) const override { sizer | op_ | sum_; }
  void write(Packer& packer) const override { packer | op_ | sum_; }
  OwnedBody result() override { return pack_body(stage<V>(sum_.take())); }

 private:
  Op op_;
  Accumulator<Op, V> sum_;
};

template <class Op, class V>
struct FoldEntry {
  static std::unique_ptr<Partial> read(Unpacker& unpacker) {
    Op op = Access::make<Op>();
    Accumulator<Op, V> sum;
    unpacker | op | sum;
    return std::make_unique<Fold<Op, V>>(std::move(op), std::move(sum));
  }

  using Label = Fold<Op, V>;
  static constexpr HandlerKind kind = HandlerKind::operation;
  static constexpr ReadPartial table = &read;
};

/// Each built-in operation's type, demangled, and the name by which users know it.
std::vector<std::pair<std::string, std::string_view>> operation_spellings();

[[noreturn]] void reject_operation(const Handler* first, const Handler* second);

/// The results of some members.
struct PartialResult {
  std::uint64_t count = 0;
  std::unique_ptr<Partial> partial;
  std::string error;  ///< The first.

  template <class Op, class V>
  void add(const Op& op, V value) {
    const Handler& kind = handler_of<FoldEntry<Op, V>>;
    if (!partial) {
      partial = std::make_unique<Fold<Op, V>>(op, Accumulator<Op, V>(std::move(value)));
    } else if (partial->kind.key == kind.key) {
      static_cast<Fold<Op, V>&>(*partial).add(value);
    } else {
      reject_operation(&partial->kind, &kind);
    }
    ++count;
  }
  /// An operation that throws counts as a failure.
  void merge(PartialResult& other);

  /// Within one job only: it names the operation by id. It must come last in its message.
  [[gnu::always_inline]] void pup(auto& p) {
    bool has_value = partial != nullptr;
    bool failed = !error.empty();
    HandlerId kind = has_value ? partial->kind.id : 0;
    p | count | kind | has_value | failed;
    if (failed) p.aside([&](auto& copy) { copy | error; });
    if (!has_value) return;
    if constexpr (std::is_same_v<decltype(p), Unpacker&>) {
      p.aside([&](auto& copy) { read_value(kind, copy); });
    } else {
      p.aside([&](auto& copy) { partial->write(copy); });
    }
  }

  /// Reads all that is left. A value that cannot be unpacked counts as a failure.
  void read_value(HandlerId kind, Unpacker& unpacker);
};

}  // namespace amulet::detail
