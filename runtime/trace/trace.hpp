// Users' named regions, and the flags +stats, +trace and +report that show them.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "amulet/runtime/scheduler/extension.hpp"

namespace amulet {
namespace detail {
class Recorder;
}

/// Times its own scope under `name`, for +stats, +trace and +report. It may span a `co_await`, and
/// then the wait counts too. Without those flags, or outside a job, it does nothing.
class Region {
 public:
  [[nodiscard]] explicit Region(std::string_view name);
  ~Region() {
    if (recorder_ != nullptr) close();
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

 private:
  void close();

  detail::Recorder* recorder_;
  std::size_t slot_ = 0;
};

namespace detail {

std::unique_ptr<Extension> make_tracing();
inline constexpr const auto& tracing_registered = at_load<&register_extension, &make_tracing>;

}  // namespace detail
}  // namespace amulet
