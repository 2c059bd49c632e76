// The letters between the leaders of a balancing.
#include "amulet/runtime/balance/leaders.hpp"

#include <algorithm>

#include "amulet/runtime/machine/quiet_floats.hpp"

namespace amulet::detail {
namespace {

constexpr int kLeaderFanout = 8;
/// A PE's ideal time is this many units.
constexpr double kUnitsOfIdeal = 1 << 12;

std::uint64_t scaled(std::uint64_t value, std::uint64_t times, std::uint64_t over) {
  __extension__ using Wide = unsigned __int128;
  return static_cast<std::uint64_t>(Wide{value} * times / over);
}

std::uint64_t units_of(double load, double ideal) {
  const QuietFloats quiet;
  return static_cast<std::uint64_t>(std::clamp(load / ideal * kUnitsOfIdeal, 0.0, 1e12));
}

/// A stretch of the line.
struct Claim {
  int group;
  std::uint64_t first;
  std::uint64_t end;
};

/// Sites, each with the place of its middle on the line.
using Offers = std::vector<std::pair<std::uint64_t, SiteLoad>>;

/// Takes those before `end` from the front of `rest`.
std::span<const Offers::value_type> take_before(std::uint64_t end,
                                                std::span<const Offers::value_type>& rest) {
  const std::size_t count =
      std::ranges::lower_bound(rest, end, {}, &Offers::value_type::first) - rest.begin();
  return std::exchange(rest, rest.subspan(count)).first(count);
}

}  // namespace

void GroupSums::add(const GroupSums& other) {
  const QuietFloats quiet;
  *this = {load + other.load,       speed + other.speed, std::max(longest, other.longest),
           exports + other.exports, room + other.room,   sites + other.sites};
}

void Leader::begin(const Groups& groups, StepMode mode) {
  groups_ = groups;
  group_ = pe_.rank / groups.size;
  mode_ = mode;
}

void Leader::send(int group, Topic topic, std::uint64_t weight, const auto& letter) {
  post_step<&Leader::receive>(pe_, groups_.leader_of(group), mode_, {topic, weight, pack(letter)});
}

void Leader::send_loads(Pe& pe, const Groups& groups, StepMode mode, const PeLoad& loads) {
  post_step<&Leader::receive>(pe, groups.leader_of(pe.rank / groups.size), mode,
                              {Topic::loads, 1, pack(loads)});
}

void Leader::receive(Topic topic, std::uint64_t weight, std::vector<std::byte> letter) {
  Tray& tray = trays_[static_cast<std::size_t>(topic)];
  tray.letters.push_back(std::move(letter));
  tray.weight += weight;
  if (tray.complete && tray.weight == tray.wanted) tray.complete->set();
}

template <class Letter>
Task<std::vector<Letter>> Leader::collect(Topic topic, std::uint64_t weight) {
  Tray& tray = trays_[static_cast<std::size_t>(topic)];
  invariant(tray.weight <= weight, "a leader gets only the letters that it expects");
  if (tray.weight < weight) {
    tray.wanted = weight;
    tray.complete = Ref(new FutureState<void>("balance"));
    co_await Future<void>(tray.complete.get());
  }
  std::vector<Letter> letters;
  for (const auto& each : std::exchange(tray, {}).letters) letters.push_back(unpack<Letter>(each));
  co_return letters;
}

Task<std::vector<PeLoad>> Leader::collect_loads() {
  return collect<PeLoad>(Topic::loads, groups_.members_of(group_));
}

int Leader::children() const {
  return std::clamp(groups_.count() - (group_ * kLeaderFanout) - 1, 0, kLeaderFanout);
}

Task<> Leader::end(Reply done) {
  co_await collect<int>(Topic::sums, children());
  group_ == 0 ? done.deliver({}) : send((group_ - 1) / kLeaderFanout, Topic::sums, 1, group_);
}

Task<Leader::Scanned> Leader::scan(GroupSums own) {
  using Subtree = std::pair<int, GroupSums>;
  std::vector<Subtree> below = co_await collect<Subtree>(Topic::sums, children());
  std::ranges::sort(below, {}, &Subtree::first);
  Scanned result{.all = own, .before = {}};
  for (const auto& [child, sums] : below) result.all.add(sums);
  if (group_ != 0) {
    send((group_ - 1) / kLeaderFanout, Topic::sums, 1, Subtree(group_, result.all));
    result = (co_await collect<Scanned>(Topic::totals, 1)).front();
  }
  Scanned next = result;
  next.before.add(own);
  for (const auto& [child, sums] : below) {
    send(child, Topic::totals, 1, next);
    next.before.add(sums);
  }
  co_return result;
}

Task<std::vector<SiteLoad>> Leader::trade(std::vector<SiteLoad> exports, double room,
                                          double ideal) {
  GroupSums own{.room = units_of(room, ideal), .sites = exports.size()};
  Offers offers;
  for (const SiteLoad& site : exports) {
    const std::uint64_t units = units_of(std::min(site.load, ideal), ideal) + 1;
    offers.emplace_back(own.exports + (units / 2), site);
    own.exports += units;
  }
  const Scanned sums = co_await scan(own);
  const std::uint64_t line = sums.all.exports;
  if (line == 0 || sums.all.room == 0) co_return exports;

  const std::uint64_t brokers = std::min<std::uint64_t>(groups_.count(), sums.all.sites);
  const auto start_of = [&](std::uint64_t broker) { return scaled(line, broker, brokers); };
  // Calls `visit` for each broker's part of a stretch.
  const auto each_part = [&](std::uint64_t first, std::uint64_t end, const auto& visit) {
    for (std::uint64_t broker = scaled(first, brokers, line); first < end; ++broker) {
      const std::uint64_t stop = std::min(start_of(broker + 1), end);
      if (stop > first) visit(static_cast<int>(broker), std::exchange(first, stop), stop);
    }
  };
  for (auto& [middle, site] : offers) middle += sums.before.exports;
  std::span<const Offers::value_type> rest = offers;
  each_part(sums.before.exports, sums.before.exports + own.exports,
            [&](int broker, std::uint64_t first, std::uint64_t end) {
              const auto some = take_before(end, rest);
              send(broker, Topic::offers, end - first, Offers(some.begin(), some.end()));
            });
  // Where there is room to spare, the first groups take the exports, each up to half of its room.
  const std::uint64_t room_used = std::min(sums.all.room, 2 * line);
  const auto place_of = [&](std::uint64_t at) {
    return scaled(std::min(at, room_used), line, room_used);
  };
  const Claim claim{group_, place_of(sums.before.room), place_of(sums.before.room + own.room)};
  each_part(claim.first, claim.end, [&](int broker, std::uint64_t first, std::uint64_t end) {
    send(broker, Topic::claims, end - first, Claim{group_, first, end});
  });

  if (std::cmp_less(group_, brokers)) co_await broker(start_of(group_ + 1) - start_of(group_));
  std::vector<SiteLoad> imports;
  for (const Offers& some : co_await collect<Offers>(Topic::imports, claim.end - claim.first)) {
    for (const auto& [middle, site] : some) imports.push_back(site);
  }
  co_return imports;
}

Task<> Leader::broker(std::uint64_t length) {
  Offers offers;
  for (const Offers& some : co_await collect<Offers>(Topic::offers, length)) {
    offers.insert(offers.end(), some.begin(), some.end());
  }
  std::vector<Claim> claims = co_await collect<Claim>(Topic::claims, length);
  std::ranges::sort(offers, {}, &Offers::value_type::first);
  std::ranges::sort(claims, {}, &Claim::first);
  std::span<const Offers::value_type> rest = offers;
  for (const Claim& claim : claims) {
    const auto some = take_before(claim.end, rest);
    send(claim.group, Topic::imports, claim.end - claim.first, Offers(some.begin(), some.end()));
  }
}

}  // namespace amulet::detail
