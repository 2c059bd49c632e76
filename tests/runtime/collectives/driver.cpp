// What the torture test's drivers do at random, and note for the oracle.
#include "tests/runtime/collectives/cast.hpp"

namespace torture {

Cells Driver::create(int side, Cells partner) {
  using amulet::with;
  become(id_, side);
  if (!plan.dense) {
    return side == 0 ? Cells::create_empty() : Cells::create_empty(with(amulet::BoundTo{partner}));
  }
  std::vector<int> all(plan.indices);
  std::iota(all.begin(), all.end(), 0);
  const Id id = note(Verb::create, all);
  if (side == 0) return Cells::create(plan.indices, my_array(), side, id);
  return Cells::create(with(amulet::BoundTo{partner}), plan.indices, my_array(), side, id);
}

Task<> Driver::drive(std::array<Cells, 2> both) {
  arrays_ = both;
  while (plan.budget > 0) {
    act(nullptr);
    co_await dawdle();
  }
}

Task<> Driver::demolish(int side, Cells cells) {
  for (int pause = plan.ends_calm ? 0 : roll(12); pause > 0; --pause) co_await dawdle();
  become(id_, side);
  note(Verb::destroy_array);
  co_await outcome_of(cells.destroy());
}

/// Inserts every index, and has each member contribute, so that the oracle learns its next round.
Task<> Driver::fill(int side) {
  const Cells cells = arrays_[side];
  std::vector<int> missing;
  do {
    become(id_, side);
    co_await outcome_of(cells.insert_all(missing, my_array(), side, note(Verb::insert, missing)));
    become(id_, side);
    cells.broadcast<&Cell::contribute_now>(note(Verb::broadcast));
    co_await amulet::quiescence();
    missing.resize(plan.indices);
    std::iota(missing.begin(), missing.end(), 0);
    for (const int index : co_await cells.reduce<&Cell::index>(amulet::op::concat)) {
      std::erase(missing, index);
    }
  } while (!missing.empty());
}

void Driver::act(Cell* cell) {
  last_is_harmless_ = false;
  if (plan.budget <= 0) return;
  --plan.budget;
  int side = plan.bound ? roll(2) : 0;
  if (cell != nullptr && (!arrays_[side] || roll(2) == 0)) side = cell->side;
  const Cells whole = cell != nullptr && side == cell->side ? cell->my_array() : arrays_[side];
  const Cells cells = whole.with(amulet::Priority{roll(4) == 0 ? roll(5) - 2 : 0});
  const int index = roll(plan.indices);
  become(cell != nullptr ? cell->life : id_, side);
  acting = true;
  switch (plan.deck[roll(static_cast<int>(plan.deck.size()))]) {
    case Act::send:
      send(cells);
      break;
    case Act::mail:
      cells[index].send<&Cell::mail>(amulet::Tag{}, note(Verb::mail, {index}));
      break;
    case Act::multicast: {
      const std::vector<int> indices = some_indices(0);
      fan_out(cells.section(indices), note(Verb::letter, indices));
      break;
    }
    case Act::broadcast:
      fan_out(cells, note(Verb::broadcast));
      break;
    case Act::nested_reduces:
      if (plan.ends_calm) await_later(nest_reduces(side, cells));
      break;
    case Act::insert:
      insert(cells);
      break;
    case Act::destroy:
      if (cell != nullptr && roll(2) == 0) {
        cell->destroy();
      } else {
        note(Verb::destroy, {index});
        await_later(outcome_of(cells[index].destroy()));
      }
      break;
    case Act::contribute:
      if (cell != nullptr) contribute_for(*cell);
      break;
    default:
      if (cell != nullptr) cell->migrate(roll(amulet::num_pes()));
  }
  acting = false;
  if (cell != nullptr && roll(3) == 0) act(cell);
}

void Driver::send(const Cells& cells) {
  const int index = roll(plan.indices);
  const Id id = note(Verb::letter, {index});
  switch (roll(4)) {
    case 0:
      return cells[index].send<&Cell::touch>(id);
    case 1:
      return cells[index].send<&Cell::linger>(id);
    case 2:
      return await_later(outcome_of(cells[index].call<&Cell::touch>(id)), plan.ends_calm);
    default:
      return await_later(outcome_of(cells[index].call<&Cell::linger>(id)));
  }
}

/// With no future to refuse it by, one that meets a destroyed array would end the job.
template <class Many>
void Driver::fan_out(const Many& many, Id id) {
  constexpr auto kConcat = amulet::op::concat;
  switch (roll(plan.ends_calm ? 6 : 3)) {
    case 0:
      return await_later(outcome_of(many.template reduce<&Cell::touch>(kConcat, id)),
                         plan.ends_calm);
    case 1:
      return await_later(outcome_of(many.template reduce<&Cell::linger>(kConcat, id)));
    case 2:
      return await_later(outcome_of(many.template call<&Cell::linger>(id)));
    case 3:
      return many.template broadcast<&Cell::linger>(id);
    default:
      return many.template broadcast<&Cell::touch>(id);
  }
}

/// The earlier of two reduces cannot finish until the later has.
Task<> Driver::nest_reduces(int side, Cells cells) {
  become(id_, side);
  const Id outer = note(Verb::broadcast);
  await_later(outcome_of(cells.reduce<&Cell::wait_at_gate>(amulet::op::concat, outer)));
  co_await outcome_of(cells.reduce<&Cell::touch>(amulet::op::concat, note(Verb::broadcast)));
  become(id_, side);
  cells.broadcast<&Cell::open_gate>(note(Verb::broadcast), outer);
}

void Driver::insert(const Cells& cells) {
  const std::vector<int> indices = roll(2) == 0 ? some_indices(1) : std::vector{roll(plan.indices)};
  const Id id = note(Verb::insert, indices);
  const bool frail = roll(5) == 0;
  const auto far = amulet::with(amulet::OnPe{roll(amulet::num_pes())});
  await_later(outcome_of(roll(2) == 0 ? cells.insert_all(far, indices, my_array(), side_, id, frail)
                                      : cells.insert_all(indices, my_array(), side_, id, frail)),
              true);
}

void Driver::contribute_for(Cell& cell) {
  become(cell.life, cell.side);
  const Ids value{note(Verb::contribute)};
  if (plan.allreduces[cell.side]) {
    return await_later(outcome_of(cell.allreduce(amulet::op::concat, value)), true);
  }
  const amulet::Proxy<Driver> collector = my_array()[plan.collector];
  cell.contribute(amulet::op::concat, value,
                  cell.side == 0 ? collector.callback<&Driver::collect<0>>()
                                 : collector.callback<&Driver::collect<1>>());
}

}  // namespace torture
