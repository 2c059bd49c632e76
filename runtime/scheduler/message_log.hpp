// +log messages: a line on stderr for each send and receive.
#pragma once

#include "amulet/runtime/scheduler/observer.hpp"
#include "amulet/runtime/scheduler/pe.hpp"

namespace amulet::detail {

class MessageLog final : public Service, Observer {
 public:
  explicit MessageLog(Pe& pe) : pe_(pe) { pe.scheduler.observe(*this, kMessages); }

 private:
  void sending(int pe, Message& message) override;
  void received(Message& message) override;

  Pe& pe_;
};

}  // namespace amulet::detail
