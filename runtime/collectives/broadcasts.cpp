// Sends broadcasts down the tree, and runs them from the log.
#include "amulet/runtime/collectives/broadcasts.hpp"

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"
#include "amulet/runtime/objects/strategy_layer.hpp"

namespace amulet::detail {
namespace {

void broadcast_down(Pe& pe, const Message& message, const Broadcasts::Notice& notice) {
  if (Collectives* collectives = collectives_for(pe, message)) {
    collectives->broadcasts.receive(notice, message);
  }
}

void broadcast_at_root(Pe& pe, const Message& message) {
  if (Collectives* collectives = collectives_for(pe, message)) collectives->broadcasts.serve();
}

void trim_log(Pe& pe, const Message& message, std::uint64_t floor) {
  if (Collectives* collectives = collectives_for(pe, message)) {
    post_each<&trim_log>(pe, collectives->tree.children, {.target = message.target}, floor);
    collectives->broadcasts.trim(floor);
  }
}

}  // namespace

Broadcasts::Broadcasts(Collection& collection, const TreeLinks& tree)
    : Stream(collection, tree, Kind::broadcasts) {}

Broadcasts::~Broadcasts() {
  const auto let_go = [&](const auto& broadcast) {
    if (!pe_.scheduler.halted()) redeem(pe_, broadcast.receipt, 1);
  };
  for (const Own& unheard : own_) let_go(unheard);
  for (const auto& logged : log_) {
    if (logged) let_go(*logged);
  }
}

void Broadcasts::note_own(Hold sender, std::size_t bytes, const Receipt& receipt) {
  own_.push_back({std::move(sender), Charge(pe_.outbox, sizeof(Entry) + bytes), receipt});
}

void Broadcasts::number(Notice notice, int priority, OwnedBody arguments, const Reply& reply,
                        const Route& route, const Ticket& ticket) {
  notice.number = numbered_++;
  notice.floor = floor_sent_ = floor_;
  notice.wants_values = static_cast<bool>(reply);
  Message message{.target = collection_.id, .priority = priority, .body = arguments.view()};
  if (ticket) {
    round(notice.number).ticket = ticket;
    message.ticket = Scopes::widened(ticket);
  }
  MulticastWay way;
  if (route && pe_.num_pes > 1) {
    way = strategies_of(pe_).choose_way(route, {pe_.num_pes - 1, message.body.size(), kTreeDegree});
  }
  if (way.by_strategy) {
    notice.routed = true;
    Remote<&broadcast_down>::post(
        message, [&](const Message& whole) { strategies_of(pe_).spread(route, whole, {}); },
        notice);
  } else {
    post_each<&broadcast_down>(pe_, tree_.children, message, notice);
  }
  if (reply) {
    Round& asked = round(notice.number);
    ++unanswered_;
    asked.reply = reply;
    asked.payload = {pe_.scheduler.handler(notice.method), arguments};
  }
  log(notice, std::move(arguments), message.ticket);
  if (way.on_done) entry(notice.number).on_done = std::move(way.on_done);
  pe_.outbox.send(pe_.rank, {.handler = handler_of<Raw<&broadcast_at_root>>.id,
                             .target = collection_.id,
                             .priority = priority});
}

void Broadcasts::receive(const Notice& notice, Message message) {
  OwnedBody kept(message.body);
  message = {.target = collection_.id,
             .priority = message.priority,
             .body = kept.view(),
             .ticket = message.ticket};
  if (!notice.routed) post_each<&broadcast_down>(pe_, tree_.children, message, notice);
  log(notice, std::move(kept), message.ticket);
  serve();
  // After the report, which the root waits for.
  freeing_.floor = std::max(freeing_.floor, notice.floor);
  pe_.scheduler.soon(freeing_);
}

void Broadcasts::log(const Notice& notice, OwnedBody arguments, const Ticket& ticket) {
  auto added = std::make_unique<Entry>();
  added->payload = {pe_.scheduler.handler(notice.method), std::move(arguments)};
  added->ticket = ticket;
  added->wants_values = notice.wants_values;
  added->own = notice.origin == pe_.rank;
  if (notice.destroys_collection) {
    being_destroyed_ = true;
    // No request gets a number after this one, so no sender need stay for one.
    for (Own& unheard : own_) unheard.sender = {};
    last_round_ = notice.number;
    if (is_root()) on_values_closed(notice.number);
    collectives_of(collection_).note_heard();
  }
  while (log_.size() <= notice.number - floor_) log_.emplace_back();
  log_[notice.number - floor_] = std::move(added);
}

void Broadcasts::continue_later(std::function<void(Broadcasts&)> rest) const {
  pe_.scheduler.continue_later([&pe = pe_, id = collection_.id, rest = std::move(rest)] {
    if (const Collection* still = pe.collections->find(id)) rest(collectives_of(*still).broadcasts);
  });
}

void Broadcasts::serve() {
  // Those that the methods start get a turn of their own, or a chain of them would never end.
  const std::uint64_t end = floor_ + log_.size();
  for (served_ = std::max(served_, floor_); served_ < end && log_[served_ - floor_]; ++served_) {
    if (served_ == heard()) {
      if (Entry& logged = entry(served_); logged.own) {
        logged.charge = std::move(own_.front().charge);
        logged.receipt = own_.front().receipt;
        own_.pop_front();
        collectives_of(collection_).note_heard();
      }
      hear(served_ + 1);
      next_resident_ = 0;
    }
    if (!serve_round(served_)) return continue_later(&Broadcasts::serve);
  }
}

/// Returns false if it paused.
bool Broadcasts::serve_round(std::uint64_t number) {
  Round* current = find(number);
  if (current == nullptr) return true;  // No resident owes it.
  Entry& logged = entry(number);
  const std::vector<Object*>& residents = collection_.residents();
  // A departure moves the last resident into its place, which the pass may have gone by.
  for (std::size_t i = next_resident_; current->residents != 0 && !pe_.scheduler.halted(); ++i) {
    if (i >= residents.size()) i = 0;
    Object& member = *residents[i];
    if (member.position.broadcasts.next != number) continue;
    if (pe_.scheduler.should_pause()) [[unlikely]] {
      next_resident_ = i;
      return false;
    }
    if (collection_.all.requests.carry_out()) {
      --i;
    } else {
      run_on(member, *current, logged);
    }
  }
  return true;
}

void Broadcasts::catch_up(const Key& key) {
  for (bool first = true; !pe_.scheduler.halted(); first = false) {
    Object* member = collection_.find(key);
    if (member == nullptr || member->position.broadcasts.next >= heard()) return;
    if (!first && pe_.scheduler.should_pause()) {
      return continue_later([key](Broadcasts& later) { later.catch_up(key); });
    }
    const std::uint64_t number = member->position.broadcasts.next;
    if (!collection_.all.requests.carry_out()) run_on(*member, round(number), entry(number));
  }
}

[[gnu::always_inline, gnu::flatten]] inline void Broadcasts::run_on(Object& member, Round& round,
                                                                    Entry& entry) {
  pay(round, member.position.broadcasts);
  entry.payload.run(pe_, member, entry.wants_values ? &round : nullptr, round.residents == 0,
                    entry.ticket);
}

void Broadcasts::trim(std::uint64_t floor) {
  for (; floor_ < floor; ++floor_, log_.pop_front()) {
    invariant(floor_ < heard(), "only a broadcast that has run here leaves the log");
    redeem(pe_, log_.front()->receipt, 1);
    if (log_.front()->on_done) log_.front()->on_done();
  }
}

/// The root must see every resignation, to know that no round of contributions is under way. A PE
/// waits until its subtree's members are gone, so that theirs travel as one.
void Broadcasts::on_values_closed(std::uint64_t round) {
  if (!being_destroyed_ || round != last_round_) return;
  is_subtree_destroyed_ = true;
  Collectives& collectives = collectives_of(collection_);
  collectives.contributions.flush_reports();
  if (collectives.census) collectives.census->note_change();
}

void Broadcasts::on_settled() {
  trim(settled());
  if (!tree_.children.empty()) pe_.scheduler.eventually(trimming_);
}

void Broadcasts::Trimming::run() {
  if (std::exchange(owner.floor_sent_, owner.floor_) == owner.floor_) return;
  post_each<&trim_log>(owner.pe_, owner.tree_.children, {.target = owner.collection_.id},
                       owner.floor_);
}

void Broadcasts::fire(Round& round) {
  --unanswered_;
  if (round.failed) return;
  run_in_scope(pe_, round.ticket, [&] { round.payload.answer(round.gathered, round.reply); });
}

}  // namespace amulet::detail
