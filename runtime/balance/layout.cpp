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

/// A PE's objects that have not moved yet, by load.
using Stock = std::set<std::pair<double, std::size_t>>;

/// The lightest object that ends the donor's excess, else the heaviest that fits, else the lightest
/// of all if the taker then still finishes before the donor does now.
Stock::const_iterator best_gift(const Layout& layout, const Stock& stock, int donor, int taker,
                                double tolerance) {
  constexpr double kLeastGain = 0.01;
  if (stock.empty() || donor == taker) return stock.end();
  const double room = layout.room_on(taker, tolerance);
  const auto enough = stock.lower_bound({-layout.room_on(donor, tolerance), 0});
  if (enough != stock.end() && enough->first <= room) return enough;
  const auto too_heavy = stock.upper_bound({room, SIZE_MAX});
  if (too_heavy != stock.begin()) return std::prev(too_heavy);
  const double taker_time = layout.time_of(taker) + stock.begin()->first / layout.speed_of(taker);
  return taker_time < layout.time_of(donor) - kLeastGain * layout.ideal() ? stock.begin()
                                                                          : stock.end();
}

/// Always relieves the PE that finishes last, so heavy objects move while there is room for them.
void shed_excess(Layout& layout, double tolerance) {
  std::vector<Stock> stocks(layout.num_pes());
  for (const std::size_t object : layout.worth_moving()) {
    stocks[layout.pe_of(object)].emplace(layout.load_of(object), object);
  }
  Ranking takers = rank_by_room(layout);
  Ranking donors(layout.num_pes());
  for (int pe = 0; pe < layout.num_pes(); ++pe) donors.set(pe, layout.time_of(pe));
  while (!donors.empty() && layout.room_on(donors.highest(), tolerance) < 0) {
    const int donor = donors.highest();
    const int taker = takers.highest();
    const auto gift = best_gift(layout, stocks[donor], donor, taker, tolerance);
    if (gift == stocks[donor].end()) {
      donors.remove(donor);
      continue;
    }
    layout.move(gift->second, taker);
    stocks[donor].erase(gift);
    for (const int pe : {donor, taker}) {
      donors.set(pe, layout.time_of(pe));
      takers.set(pe, layout.room_on(pe));
    }
  }
}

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
  Ranking takers = rank_by_room(layout);
  for (const std::size_t object : objects) {
    const int present = layout.pe_of(object);
    const bool stays =
        tolerance > 0 && layout.load_of(object) <= layout.room_on(present, tolerance);
    const int pe = stays ? present : takers.highest();
    layout.put(object, pe);
    takers.set(pe, layout.room_on(pe));
  }
}

void refine(Layout& layout, double tolerance) {
  // Dealing again lets a heavy object push light ones out. It takes more moves, so it must pay.
  constexpr double kWorthDealing = 1.025;
  Layout dealt = layout;
  shed_excess(layout, tolerance);
  if (layout.imbalance() <= tolerance * kWorthDealing) return;
  deal(dealt, dealt.worth_moving(), tolerance);
  if (dealt.imbalance() * kWorthDealing < layout.imbalance()) layout = std::move(dealt);
}

}  // namespace amulet::detail
