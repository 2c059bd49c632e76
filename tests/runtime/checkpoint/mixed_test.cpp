// Mixes every feature at random, with destroys and restarts among them, against a plain model.
//
// A run is a series of bursts. Each starts many deeds at once, from any PE, and ends when the job
// is quiet, or its `finish` has ended, and every total has been compared. In a burst one array may
// gain and lose elements, or be destroyed. After it, the job may stop at a checkpoint, and go on
// with another number of PEs.
#include "tests/runtime/checkpoint/mixed.hpp"

#include <map>
#include <set>

#include "amulet/runtime/machine/random.hpp"
#include "tests/runtime/checkpoint/support.hpp"

namespace mixed {
namespace {

constexpr int kIndices = 6;
constexpr int kArrays = 3;
constexpr int kBursts = 5;
constexpr int kStopped = 75;
constexpr Sum kFactor = 3;

struct Reversed {
  int operator()(int index, int pes) const { return (kIndices - index) % pes; }
};

/// An array, and what must be true of it.
struct Model {
  Sum weight(Sum amount) const {
    Sum sum = 0;
    for (const int index : live) sum += amount * (index + 1);
    return sum;
  }
  void add_to_live(Sum amount) {
    for (const int index : live) totals[index] += amount;
  }
  /// Gives each the weights of those before it, and returns the weight of all.
  Sum add_prefixes(const auto& indices, Sum amount) {
    Sum sum = 0;
    for (const int index : indices)
      totals[index] += std::exchange(sum, sum + (amount * (index + 1)));
    return sum;
  }

  Cells cells;
  std::set<int> live;
  std::array<Sum, kIndices> totals{};  ///< For an index with no element, what waits for one.
};

/// All that a checkpoint holds.
struct World {
  amulet::Group<Relay> relays;
  Commons commons;
  std::array<Model, kArrays> arrays;
  Sum collected = 0;
  Sum visits = 0;
  int burst = 0;
};

class Director {
 public:
  Director(std::uint64_t seed, World& world) : world_(world), random_(seed, world.burst) {}

  int roll(int sides) { return static_cast<int>(random_.below(sides)); }

  /// The first is dense, the second sparse, and the third is bound to the first.
  Task<> create(int which) {
    using amulet::with;
    Model& model = world_.arrays[which] = {};
    if (which == 0) {
      model.cells = roll(2) == 0
                        ? Cells::create(kIndices)
                        : Cells::create(with(amulet::Map{amulet::map::round_robin}), kIndices);
    } else if (which == 1) {
      model.cells =
          roll(2) == 0 ? Cells::create_empty() : Cells::create_empty(with(amulet::Map{Reversed{}}));
    } else {
      model.cells = Cells::create(with(amulet::BoundTo{world_.arrays[0].cells}), kIndices);
    }
    for (int index = 0; index < kIndices; ++index) {
      if (which != 1 || roll(2) == 0) model.live.insert(index);
    }
    co_await (which == 1 ? model.cells.insert_all(model.live) : model.cells.ready());
  }

  Task<> burst() {
    is_scoped_ = roll(2) == 0;
    if (is_scoped_) {
      co_await amulet::finish([this] { return start_deeds(); });
    } else {
      co_await start_deeds();
      co_await amulet::when_all(std::move(work_));
      co_await amulet::quiescence();
    }
    if (doomed_ < kArrays) co_await create(doomed_);
    co_await compare();
  }

  Task<> start_deeds() {
    changing_ = roll(2 * kArrays);
    doomed_ = roll(3 * kArrays);
    if (changing_ < kArrays && changing_ != doomed_) change_members(world_.arrays[changing_]);
    const int deeds = 4 + roll(20);
    const int destroy_after = roll(deeds);
    for (int i = 0; i < deeds; ++i) {
      act(roll(kArrays));
      if (i == destroy_after && doomed_ < kArrays)
        work_.push_back(world_.arrays[doomed_].cells.destroy());
      if (roll(12) == 0) co_await amulet::balance(amulet::balancer::random);
    }
    if (is_scoped_) work_.clear();  // Their errors are then the scope's.
  }

  /// A checkpoint falls between the even and the odd elements' parts in a round.
  Task<> contribute_half(int parity) {
    const Model& model = world_.arrays[0];
    for (const int index : model.live) {
      if (index % 2 != parity) continue;
      model.cells[index].send<&Cell::give>(1, world_.relays[0].callback<&Relay::collect>());
      world_.collected += index + 1;
    }
    co_await amulet::quiescence();
  }

  Task<> compare() {
    for (const Model& model : world_.arrays) {
      std::vector<std::pair<int, Sum>> expected;
      for (const int index : model.live) expected.emplace_back(index, model.totals[index]);
      auto found = co_await model.cells.reduce<&Cell::report>(amulet::op::concat);
      std::ranges::sort(found);
      if (found != expected) fail(fmt::format("array {} differs", &model - world_.arrays.data()));
    }
    if (co_await world_.relays.reduce<&Relay::collected>(amulet::op::sum) != world_.collected) {
      fail("the callbacks differ");
    }
    if (co_await world_.relays.reduce<&Relay::visits>(amulet::op::sum, world_.commons) !=
        world_.visits) {
      fail("the processes' values differ");
    }
    co_await amulet::quiescence();
  }

 private:
  [[noreturn]] void fail(const std::string& what) const {
    throw amulet::Error(fmt::format("in burst {}, {} from the model", world_.burst, what));
  }

  void start(const Deed& deed) {
    work_.push_back(
        world_.relays[roll(amulet::num_pes())].call<&Relay::perform>(deed, world_.commons));
  }

  /// Messages race with the inserts. None goes to an element that is being destroyed.
  void change_members(Model& model) {
    for (int index = 0; index < kIndices; ++index) {
      if (roll(3) != 0) continue;
      // The messages that wait for an index are no part of the scope that inserts it.
      if (is_scoped_ && !model.live.contains(index) && model.totals[index] != 0) continue;
      if (model.live.insert(index).second) {
        const Sum bonus = roll(2) * roll(1000);
        model.totals[index] += bonus;
        start({Verb::insert, model.cells, {index}, bonus});
      } else if (dying_ < 0) {
        start({Verb::destroy, model.cells, {dying_ = index}});
        model.live.erase(index);
        model.totals[index] = 0;
      }
    }
  }

  Cells handled(const Cells& cells) {
    namespace comlib = amulet::comlib;
    Cells ranked = cells.with(amulet::Priority{roll(3) == 0 ? roll(5) - 2 : 0});
    switch (roll(10)) {
      case 0:
        return ranked.via("streaming", comlib::Streaming{.router = comlib::Router::mesh2d});
      case 1:
        return ranked.via("tree", comlib::Tree{2});
      case 2:
        return ranked.via("pipeline", comlib::Pipeline{.fragment = 4096});
      case 3:
        return ranked.via("auto", comlib::Auto{});
      default:
        return ranked;
    }
  }

  /// The target of a round whose result is `sum`. It may be in the array that is being destroyed.
  amulet::Callback<Sum> callback_for(Sum sum) {
    const int which = roll(kArrays);
    Model& model = world_.arrays[which];
    if (which == changing_ || model.live.empty() || roll(3) == 0) {
      world_.collected += sum;
      return world_.relays[roll(amulet::num_pes())].callback<&Relay::collect>();
    }
    if (roll(2) == 0) {
      model.add_to_live(sum);
      return model.cells.callback<&Cell::add>();
    }
    model.totals[*model.live.begin()] += sum;
    return model.cells[*model.live.begin()].callback<&Cell::add>();
  }

  void act(int which) {
    Model& model = world_.arrays[which];
    const Verb limit = which == changing_ ? Verb::broadcast : Verb::count;
    Deed deed{
        static_cast<Verb>(roll(static_cast<int>(limit))), handled(model.cells), {}, 1 + roll(1000)};
    deed.may_be_refused = which == doomed_;
    deed.serial = (1000 * world_.burst) + static_cast<int>(work_.size());
    // A section would wait for a member that has been destroyed, and a sparse array has no order.
    if (deed.verb == Verb::section_collectives && which == doomed_) return;
    if (deed.verb == Verb::scan && which == 1) return;
    if (deed.verb == Verb::outside && which == doomed_) return;  // Its visit may or may not count.
    const bool is_section = deed.verb == Verb::multicast || deed.verb >= Verb::section_reduce;
    const std::set<int> picked{roll(kIndices), roll(kIndices), roll(kIndices)};
    for (const int index : picked) {
      if ((which == changing_ && index == dying_) ||
          ((is_scoped_ || deed.verb >= Verb::call) && !model.live.contains(index)))
        continue;
      deed.indices.push_back(index);
    }
    if (deed.indices.empty()) return;
    if (!is_section) deed.indices = {deed.indices[roll(static_cast<int>(deed.indices.size()))]};
    predict(deed, model);
    start(deed);
  }

  void predict(Deed& deed, Model& model) {
    if (deed.verb == Verb::outside) ++world_.visits;
    switch (deed.verb) {
      case Verb::section_reduce:
        for (const int index : deed.indices) deed.expected += deed.amount * (index + 1);
        return;
      case Verb::gather:
        for (const int index : deed.indices) {
          deed.expected = (7 * deed.expected) + (deed.amount * (index + 1));
        }
        return;
      case Verb::section_collectives: {
        const Sum sum = model.add_prefixes(deed.indices, deed.amount);
        for (const int index : deed.indices) model.totals[index] += sum;
        return;
      }
      case Verb::scan:
        model.add_prefixes(model.live, deed.amount);
        return;
      case Verb::tagged:
        return model.add_to_live(model.weight(deed.amount) + *model.live.rbegin());
      case Verb::in_order:
        model.totals[deed.indices[0]] += kTurns * deed.amount;
        return;
      case Verb::broadcast:
        return model.add_to_live(deed.amount);
      case Verb::reduce:
        deed.expected = model.weight(deed.amount);
        return;
      case Verb::allreduce:
        return model.add_to_live(model.weight(deed.amount));
      case Verb::contribute:
        // A doomed array's round may or may not fire, so its result stays within that array.
        deed.callback = deed.may_be_refused ? model.cells[0].callback<&Cell::add>()
                                            : callback_for(model.weight(deed.amount));
        return;
      default:
        for (const int index : deed.indices) {
          model.totals[index] += deed.amount * (deed.verb == Verb::send ? kFactor : 1);
        }
    }
  }

  World& world_;
  amulet::detail::Random random_;
  std::vector<amulet::Future<>> work_;
  bool is_scoped_ = false;
  int changing_ = 0;  ///< An array, or kArrays and more for none.
  int doomed_ = 0;    ///< Likewise.
  int dying_ = -1;    ///< An index of the changing array.
};

Task<> live(std::uint64_t seed, std::string folder) {
  World world;
  if (co_await amulet::restore(world)) {
    co_await Director(seed, world).contribute_half(1);
    co_await Director(seed, world).compare();
  } else {
    world.relays = amulet::Group<Relay>::create();
    world.commons.factor = co_await amulet::share(kFactor);
    world.commons.doubles = amulet::Cache<Sum, Sum>::create();
    world.commons.visits = co_await amulet::per_process<Visits>();
    Director director(seed, world);
    for (int which = 0; which < kArrays; ++which) co_await director.create(which);
  }
  while (++world.burst <= kBursts) {
    Director director(seed, world);
    co_await director.burst();
    if (director.roll(4) != 0) continue;
    for (const Model& model : world.arrays) {
      if (!model.live.empty()) model.cells.broadcast<&Cell::remember>(*model.live.rbegin());
    }
    co_await director.contribute_half(0);
    co_await amulet::checkpoint(folder, world);
    co_return amulet::quit(kStopped);
  }
}

/// `setup_for` gives the flags of the first job, and of each restart.
void run_to_the_end(std::uint64_t seed, const std::string& folder,
                    const std::function<test::Setup(std::uint64_t)>& setup_for) {
  test::Ending ending{.code = kStopped};
  for (std::uint64_t job = 0; ending.code == kStopped; ++job) {
    const test::Setup setup = job == 0 ? setup_for(job) : test::restarting(setup_for(job), folder);
    ending = test::run_job(setup, [&] { return live(seed, folder); });
  }
  CHECK_MESSAGE(ending.code == 0, "seed ", seed, ": ", ending.error);
}

TEST_CASE("mixed: simulated" * doctest::skip(test::under_mpirun())) {
  constexpr std::array kPeCounts{2, 1, 3, 5, 8, 4, 3};
  const std::string folder = test::new_folder();
  for (const std::uint64_t seed : test::seeds(200)) {
    run_to_the_end(seed, folder, [&](std::uint64_t job) {
      const int pes = kPeCounts[(seed + (job * (seed % 3))) % kPeCounts.size()];
      test::Setup setup = test::simulated(pes, seed + job, seed % 2 == 1);
      if (pes == 8) setup.flags.emplace_back("+ppn=4");
      return setup;
    });
  }
}

TEST_CASE("mixed: on threads or processes") {
  const std::vector<test::Setup> setups = test::setups(0);
  for (std::uint64_t seed = 0; seed < 2 * setups.size(); ++seed) {
    run_to_the_end(seed, test::new_folder(),
                   [&](std::uint64_t job) { return setups[(seed + job) % setups.size()]; });
  }
}

}  // namespace
}  // namespace mixed
