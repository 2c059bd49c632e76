// The choice for broadcasts and sections. Their sender chooses, and times them until all have run.
#pragma once

#include <map>
#include <memory>
#include <tuple>

#include "amulet/comlib/auto/candidates.hpp"

namespace amulet::detail {

class MulticastChoice {
 public:
  explicit MulticastChoice(comlib::Link& link);

  MulticastWay choose(const MulticastShape& shape);
  /// By the last choice that was a strategy.
  void submit(const comlib::Parcel& parcel) const;

 private:
  /// Multicasts of like shapes. A timed one may end after its strategy has.
  struct Series {
    explicit Series(std::size_t candidates);

    Chooser chooser;
    Chooser::Block block{.repeats = 0};
    std::uint64_t blocks = 0;
    int started = 0;  ///< In this block, as are the next two.
    int timed = 0;
    Duration total{};
  };

  void begin_block(Series& series, const MulticastShape& shape);

  Pe& pe_;
  Candidates<MulticastShape> candidates_;
  std::map<std::tuple<int, int, int>, std::shared_ptr<Series>> series_;
  Channel* last_;
};

}  // namespace amulet::detail
