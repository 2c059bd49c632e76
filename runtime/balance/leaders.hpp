// How the leaders of a balancing's groups add up figures and trade sites, none of them hearing from
// more than a few of the others.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "amulet/runtime/balance/plan.hpp"
#include "amulet/runtime/control/sweep.hpp"
#include "amulet/runtime/tasks/task.hpp"

namespace amulet::detail {

/// The PEs of a balancing, in runs of `size`. The first of each leads it, or `root` if it is all.
struct Groups {
  int count() const { return (num_pes + size - 1) / size; }
  int members_of(int group) const { return std::min(size, num_pes - (group * size)); }
  int leader_of(int group) const { return size >= num_pes ? root : group * size; }

  int num_pes = 0;
  int size = 0;
  int root = 0;
};

/// What groups add up.
struct GroupSums {
  double load = 0;
  double speed = 0;
  double longest = 0;  ///< This one is their largest.
  // Loads in whole units, so that all agree on where one group's part of the sum ends.
  std::uint64_t exports = 0;
  std::uint64_t room = 0;
  std::uint64_t sites = 0;

  void add(const GroupSums& other);
};

/// Every leader calls these in the same order.
class Leader final : public Service {
 public:
  struct Scanned {
    GroupSums all;
    GroupSums before;  ///< Of the groups before this one, in some order.
  };

  explicit Leader(Pe& pe) : pe_(pe) {}

  void begin(const Groups& groups, StepMode mode);
  /// The loads of the group's PEs.
  Task<std::vector<PeLoad>> collect_loads();
  Task<Scanned> scan(GroupSums own);
  /// Hands `exports` to groups that have room, and gives the sites that this one is to take.
  ///
  /// All the exports lie end to end on one line, and the groups' room lies along it too. Each
  /// leader is the broker for one stretch of the line, and matches what falls within that.
  Task<std::vector<SiteLoad>> trade(std::vector<SiteLoad> exports, double room, double ideal);
  /// Once every leader has called it, `done` is answered.
  Task<> end(Reply done);

  /// Runs on each PE.
  static void send_loads(Pe& pe, const Groups& groups, StepMode mode, const PeLoad& loads);

 private:
  enum class Topic : std::uint8_t { loads, sums, totals, offers, claims, imports };
  /// A topic is complete when the weights of its letters add up.
  struct Tray {
    std::vector<std::vector<std::byte>> letters;
    std::uint64_t weight = 0;
    std::uint64_t wanted = 0;
    Ref<FutureState<void>> complete;
  };

  void send(int group, Topic topic, std::uint64_t weight, const auto& letter);
  void receive(Topic topic, std::uint64_t weight, std::vector<std::byte> letter);
  template <class Letter>
  Task<std::vector<Letter>> collect(Topic topic, std::uint64_t weight);
  int children() const;
  Task<> broker(std::uint64_t length);

  Pe& pe_;
  Groups groups_;
  int group_ = 0;
  StepMode mode_ = StepMode::ordinary;
  std::array<Tray, 6> trays_;  ///< By topic.
};

}  // namespace amulet::detail
