// The transport of one PE of a real machine.
#pragma once

#include <chrono>

#include "amulet/runtime/machine/bell.hpp"
#include "amulet/runtime/machine/mailbox.hpp"
#include "amulet/runtime/machine/mpi_wire.hpp"
#include "amulet/runtime/machine/ring_memory.hpp"
#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

class alignas(64) Endpoint final : public Transport {
 public:
  /// What the PEs of a process have in common.
  struct Process {
    int first_pe;
    std::span<Mailbox> mailboxes;
    std::span<Bell> bells;
    const RingMemory* rings;
    MpiWire* wire;  ///< Null if there is no other process.
    std::chrono::steady_clock::time_point epoch;
    double pes_per_cpu;
  };

  Endpoint(int pe, const Process& process, const RingSlots& slots)
      : pe_(pe),
        process_(process),
        mailbox_(process.mailboxes[pe - process.first_pe]),
        slots_(slots),
        next_claimed_(&slots.claimed(0)) {}

  void send(int pe, Packet packet) override {
    packet.from = pe_;
    const auto local = static_cast<std::size_t>(pe - process_.first_pe);
    if (local < process_.mailboxes.size()) {
      process_.mailboxes[local].push(pe, std::move(packet));
    } else {
      process_.wire->send(pe, std::move(packet));
    }
  }

  bool takes_any_thread(int pe) const override {
    return static_cast<std::size_t>(pe - process_.first_pe) < process_.mailboxes.size() ||
           process_.wire->takes_any_thread();
  }

  bool receive(Packet& packet) override {
    int to = 0;
    if (mailbox_.pop(to, packet)) return true;
    if (process_.wire == nullptr) return false;
    // A caller that drains its packets before it answers them should not pay for a second poll.
    if (std::exchange(just_polled_, false) || !process_.wire->wants_poll()) return false;
    process_.wire->poll();
    just_polled_ = mailbox_.pop(to, packet);
    return just_polled_;
  }

  std::optional<RingSpace> claim_ring(int pe) override {
    const std::optional<RingSlots> slots = process_.rings->slots_of(pe);
    return slots && pe != pe_ ? slots->claim(pe_, pe) : std::nullopt;
  }

  std::optional<RingSpace> accept_ring() override {
    if (next_claimed_->load(std::memory_order_relaxed) == 0) return std::nullopt;
    next_claimed_ = &slots_.claimed(accepted_ + 1);
    return slots_.accept(accepted_++);
  }

  bool ring_for_all() const override { return process_.rings->ring_for_all(); }

  bool shares_memory_with(int pe) const override {
    return process_.rings->slots_of(pe).has_value();
  }
  double pes_per_cpu() const override { return process_.pes_per_cpu; }

  void wake() override { process_.bells[pe_ - process_.first_pe].ring(); }

  Duration now() override { return std::chrono::steady_clock::now() - process_.epoch; }

 private:
  int pe_;
  Process process_;
  Mailbox& mailbox_;
  RingSlots slots_;
  const std::atomic<int>* next_claimed_;
  int accepted_ = 0;
  bool just_polled_ = false;
};

}  // namespace amulet::detail
