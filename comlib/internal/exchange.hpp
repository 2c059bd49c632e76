// A PE's strategies: it finds the instance for each message that leaves, and each that arrives.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "amulet/comlib/internal/instance.hpp"
#include "amulet/runtime/messages/message_store.hpp"

namespace amulet::detail {

class Configuration;

class Exchange final : public Service, public StrategyLayer, Deferred {
 public:
  /// A receipt's epoch is less than this.
  static constexpr std::uint64_t kEpochs = 4;

  Exchange(Pe& pe, const Configuration& configuration);

  static Exchange& of(Pe& pe) { return *pe.find_service<Exchange>(); }

  Opening open(const Route& route, int pe, const Message& front, std::size_t size) override;
  void send(const Route& route, int pe, Message message) override;
  void spread(const Route& route, const Message& message, const Spread& spread) override;
  MulticastWay choose_way(const Route& route, const MulticastShape& shape) override;
  Receipt issue(const Route& route, std::uint64_t count) override;
  void redeem(const Receipt& receipt, std::uint64_t count) override;
  void end_round(const Route& route) override;
  Future<void> round_done(const Route& route) override;

  /// The handler of every transmission.
  static void arrive(Pe& pe, const Message& message);
  /// Gives a parcel's message back to the runtime, to be run on PE `to`. If it gathers answers,
  /// that PE gives `answers` of them.
  void hand_over(std::uint64_t route, int to, const Envelope& envelope, const Bytes* note,
                 int answers);
  /// For Locations::on_loss.
  Deferred& deferred() { return *this; }

  [[gnu::always_inline]] Instance& instance_of(const Route& route) {
    RouteLanes* known = routes_.lanes_of(route);
    return known != nullptr ? static_cast<Instance&>(*known) : add_instance(route);
  }
  /// It has started, or thawed.
  void became_active(Instance& instance);
  /// Removes a frozen instance. If it has been used since it froze, it is made again.
  void drop(Instance& instance);
  StrategyFigures& figures_of(const std::string& name);

  const Configuration& configuration;
  std::map<std::uint64_t, std::unique_ptr<Instance>> instances;
  /// Those that +via or +config gave, and that a route here has had.
  std::set<std::string> names_used;

 private:
  void run() override;
  void drain() override;
  void settle() override;
  void prepare_report() override { settle(); }
  void report(std::vector<std::string>& lines) override;

  Instance& add_instance(Route route);
  Instance* find(std::uint64_t id);
  void take_early_receipts(Instance& instance);

  // In arrival.cpp.
  void accept(const Message& message, bool in_place);
  void receive(Channel& channel, const Message& message, bool in_place);
  void run_arrivals(std::uint64_t id, bool in_place, Blob* owner);
  /// Runs as many of the records as it may, and leaves the rest for later.
  void run_records(Receipt receipt, int origin, Bytes records, Blob* owner);
  void run_arrival(const Receipt& receipt, const Message& message);

  Pe& pe_;
  StrategyRoutes& routes_;
  StrategyFigures unwanted_figures_;
  Instance* recent_ = nullptr;
  /// What came before its route's introduction, or while its instance was not active.
  std::map<std::uint64_t, MessageStore> early_;
  std::map<std::uint64_t, std::array<std::uint64_t, kEpochs>> early_receipts_;

  // The transmission in hand. What it has for this PE runs once the strategy has returned.
  std::vector<comlib::Parcel> parcels_;
  std::vector<RecordRun> arrived_runs_;
  std::vector<Envelope> arrived_parcels_;
  bool in_place_ = false;
};

}  // namespace amulet::detail
