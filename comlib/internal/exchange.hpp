// A PE's strategies: it turns the runtime's messages into parcels, and parcels back into messages.
#pragma once

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "amulet/comlib/internal/instance.hpp"
#include "amulet/runtime/messages/message_store.hpp"

namespace amulet::detail {

class Configuration;

class Exchange final : public Service, public StrategyLayer, Deferred {
 public:
  /// Receipts of up to three epochs can be about at once.
  static constexpr std::uint64_t kEpochs = 4;

  Exchange(Pe& pe, const Configuration& configuration);

  static Exchange& of(Pe& pe) { return *pe.find_service<Exchange>(); }

  void send(Route route, int pe, const Message& message) override;
  void spread(Route route, const Message& message, const Spread& spread) override;
  Receipt issue(Route route, std::uint64_t count) override;
  void redeem(const Receipt& receipt, std::uint64_t count) override;
  void end_round(Route route) override;

  /// The handler of every transmission.
  static void arrive(Pe& pe, const Message& message);
  /// Gives a parcel's message back to the runtime, to be run on PE `to`. If it gathers answers,
  /// that PE gives `answers` of them.
  void hand_over(std::uint64_t route, int to, const Envelope& envelope, const Bytes* note,
                 int answers);
  void became_ready(Instance& instance);
  /// For Locations::on_loss.
  Deferred& deferred() { return *this; }

  Instance& instance_of(Route route);

  const Configuration& configuration;
  std::map<std::uint64_t, std::unique_ptr<Instance>> instances;

 private:
  void run() override;
  void drain() override;
  void report(std::vector<std::string>& lines) override;

  Instance* find(std::uint64_t id);
  void accept(const Message& message);
  void receive(Instance& instance, const Message& message, bool in_place);
  void run_arrival(std::uint64_t route, const Envelope& envelope);

  Pe& pe_;
  std::vector<Instance*> by_slot_;
  Instance* recent_ = nullptr;
  /// What came before its route's introduction, or before the collections that it names.
  std::map<std::uint64_t, MessageStore> early_;
  std::map<std::uint64_t, std::array<std::uint64_t, kEpochs>> early_receipts_;
  std::vector<comlib::Parcel> parcels_;
  /// Delivered from the transmission in hand. They run once the strategy has returned.
  std::vector<Envelope> arrivals_;
  bool in_place_ = false;
};

}  // namespace amulet::detail
