// Keeps a layout's sums, deals objects out, and refines.
#include "amulet/runtime/balance/layout.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace amulet::detail {
namespace {

/// The PEs in order of a figure that changes.
class Ranking {
 public:
  explicit Ranking(int num_pes) : figures_(num_pes) {}

  bool empty() const { return order_.empty(); }
  int highest() const { return order_.rbegin()->second; }
  const std::set<std::pair<double, int>>& order() const { return order_; }
  void remove(int pe) { order_.erase({figures_[pe], pe}); }
  void set(int pe, double figure) {
    remove(pe);
    figures_[pe] = figure;
    order_.emplace(figure, pe);
  }

 private:
  std::vector<double> figures_;
  std::set<std::pair<double, int>> order_;
};

Ranking rank_by_room(const Layout& layout) {
  Ranking ranking(layout.num_pes());
  for (int pe = 0; pe < layout.num_pes(); ++pe) ranking.set(pe, layout.room_on(pe));
  return ranking;
}

/// Always relieves the PE that finishes last, so heavy objects move while there is room for them.
/// No object moves twice.
class Shedding {
 public:
  Shedding(Layout& layout, double tolerance)
      : layout_(layout),
        tolerance_(tolerance),
        light_((tolerance - 1) * layout.ideal() *
               std::ranges::min(layout.loads().pes, {}, &Loads::Pe::speed).speed),
        stocks_(layout.num_pes()),
        light_stock_(layout.num_pes()),
        receivers_(rank_by_room(layout)),
        donors_(layout.num_pes()) {
    for (const std::size_t object : layout.worth_moving()) {
      const double load = layout.load_of(object);
      stocks_[layout.pe_of(object)].emplace(load, object);
      if (load <= light_) light_stock_[layout.pe_of(object)] += load;
    }
    for (int pe = 0; pe < layout.num_pes(); ++pe) donors_.set(pe, layout.time_of(pe));
  }

  void run() {
    while (!donors_.empty() && room_on(donors_.highest()) < 0) {
      if (!relieve(donors_.highest())) donors_.remove(donors_.highest());
    }
  }

 private:
  /// A PE's objects that have not moved yet, by load.
  using Stock = std::set<std::pair<double, std::size_t>>;

  double room_on(int pe) const { return layout_.room_on(pe, tolerance_); }

  /// Returns whether it found a move.
  bool relieve(int donor) {
    // The roomiest often hold only heavy objects, so the search must reach well past them.
    constexpr int kReceiversToAsk = 1024;
    constexpr double kLeastGain = 0.01;
    const Stock& stock = stocks_[donor];
    const int roomiest = receivers_.highest();
    if (stock.empty() || donor == roomiest) return false;

    // The lightest object that ends the excess, or else the heaviest that fits.
    const auto enough = stock.lower_bound({-room_on(donor), 0});
    if (enough != stock.end() && enough->first <= room_on(roomiest)) return give(enough, roomiest);
    const auto too_heavy = stock.upper_bound({room_on(roomiest), SIZE_MAX});
    if (too_heavy != stock.begin()) return give(std::prev(too_heavy), roomiest);

    // None fits. A PE may still take one if it can then pass on enough light ones.
    const double lightest = stock.begin()->first;
    auto next = receivers_.order().rbegin();
    for (int asked = 0; asked < kReceiversToAsk && next != receivers_.order().rend();
         ++asked, ++next) {
      const int receiver = next->second;
      if (lightest <= room_on(receiver) + light_stock_[receiver])
        return give(stock.begin(), receiver);
    }
    const double receiver_time = layout_.time_of(roomiest) + lightest / layout_.speed_of(roomiest);
    return receiver_time < layout_.time_of(donor) - kLeastGain * layout_.ideal() &&
           give(stock.begin(), roomiest);
  }

  bool give(Stock::const_iterator item, int receiver) {
    const auto [load, object] = *item;
    const int donor = layout_.pe_of(object);
    stocks_[donor].erase(item);
    if (load <= light_) light_stock_[donor] -= load;
    layout_.move(object, receiver);
    for (const int pe : {donor, receiver}) {
      donors_.set(pe, layout_.time_of(pe));
      receivers_.set(pe, layout_.room_on(pe));
    }
    return true;
  }

  Layout& layout_;
  double tolerance_;
  double light_;  ///< Some PE is always under the ideal, so a load up to this fits somewhere.
  std::vector<Stock> stocks_;
  std::vector<double> light_stock_;
  Ranking receivers_;
  Ranking donors_;
};

}  // namespace

Layout::Layout(const Loads& loads) : loads_(&loads) {
  double speed = 0;
  double work = 0;
  for (const Loads::Pe& pe : loads.pes) {
    work_.push_back(pe.background);
    speed += pe.speed;
    work += pe.background;
  }
  for (const Loads::Object& object : loads.objects) {
    pe_of_.push_back(object.pe);
    work_.at(object.pe) += object.load;
    work += object.load;
  }
  if (work > 0) ideal_ = work / speed;
}

double Layout::imbalance() const {
  if (ideal_ == 0) return 1;
  double longest = ideal_;
  for (int pe = 0; pe < num_pes(); ++pe) longest = std::max(longest, time_of(pe));
  return longest / ideal_;
}

std::vector<std::size_t> Layout::worth_moving() const {
  std::vector<std::size_t> objects;
  for (std::size_t i = 0; i < pe_of_.size(); ++i) {
    if (!loads_->objects[i].pinned && load_of(i) > 0) objects.push_back(i);
  }
  return objects;
}

std::vector<Move> Layout::moves() const {
  std::vector<Move> moves;
  for (std::size_t i = 0; i < pe_of_.size(); ++i) {
    if (pe_of_[i] != loads_->objects[i].pe) moves.push_back({i, pe_of_[i]});
  }
  return moves;
}

void deal(Layout& layout, std::vector<std::size_t> objects, double tolerance) {
  std::ranges::sort(objects, {},
                    [&](std::size_t object) { return std::pair(-layout.load_of(object), object); });
  for (const std::size_t object : objects) layout.lift(object);
  Ranking receivers = rank_by_room(layout);
  for (const std::size_t object : objects) {
    const int present = layout.pe_of(object);
    const bool stays =
        tolerance > 0 && layout.load_of(object) <= layout.room_on(present, tolerance);
    const int pe = stays ? present : receivers.highest();
    layout.put(object, pe);
    receivers.set(pe, layout.room_on(pe));
  }
}

void refine(Layout& layout, double tolerance) {
  // Dealing again lets a heavy object push light ones out. It takes more moves, so it must pay.
  constexpr double kWorthDealing = 1.01;
  if (layout.ideal() == 0) return;
  Layout dealt = layout;
  Shedding(layout, tolerance).run();
  if (layout.imbalance() <= tolerance * kWorthDealing) return;
  deal(dealt, dealt.worth_moving(), tolerance);
  if (dealt.imbalance() * kWorthDealing < layout.imbalance()) layout = std::move(dealt);
}

}  // namespace amulet::detail
