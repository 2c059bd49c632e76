// Closes, reports, settles and fires rounds.
#include "amulet/runtime/collectives/stream.hpp"

#include <algorithm>

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

void round_report(Pe& pe, const Message& message) {
  Collectives* collectives = collectives_for(pe, message);
  if (collectives == nullptr) return;
  Unpacker unpacker(message.body.bytes);
  Stream::Report report;
  unpacker | report;
  collectives->stream(report.kind).add_report(report, unpacker);
}

void member_failed(Pe& pe, const Message& message, std::uint64_t round, const std::string& error) {
  if (Collectives* collectives = collectives_for(pe, message)) {
    collectives->broadcasts.fail(round, error);
  }
}

const Handler* kind_with_key(std::uint64_t key) {
  return key == 0 ? nullptr : &handler_with_key(key);
}

}  // namespace

void RoundSignature::require(std::uint64_t other_kind, const Recipient& other_recipient) const {
  if (kind_key != other_kind) reject_operation(kind_with_key(kind_key), kind_with_key(other_kind));
  if (recipient.members != other_recipient.members) {
    throw Error("members gave one round mismatched operations: contribute and allreduce");
  }
  if (recipient != other_recipient) throw Error("members gave one round mismatched callbacks");
}

void Round::frames_ended() { stream.touch(*this); }

void Round::add_failure(std::string error) {
  ++gathered.count;
  if (!gathered.error.empty()) return;
  gathered.error = std::move(error);
  const Collection& collection = stream.collection_;
  post<&member_failed>(stream.pe_, collection.spec.root, {.target = collection.id}, number,
                       gathered.error);
}

Stream::Stream(Collection& collection, const TreeLinks& tree, Kind kind)
    : collection_(collection), pe_(collection.pe), tree_(tree), kind_(kind) {}

Round* Stream::find(std::uint64_t number) const {
  Round* recent = recent_[number % recent_.size()].get();
  if (recent != nullptr && recent->number == number) return recent;
  if (displaced_.empty()) return nullptr;
  const auto found = displaced_.find(number);
  return found == displaced_.end() ? nullptr : found->second.get();
}

[[gnu::noinline]] Round& Stream::find_or_add(std::uint64_t number) {
  std::unique_ptr<Round>& slot = recent_[number % recent_.size()];
  if (slot || !displaced_.empty()) swap_in(slot, number);
  if (!slot) slot = std::make_unique<Round>(*this, number, number < closed_);
  return *slot;
}

[[gnu::noinline]] void Stream::swap_in(std::unique_ptr<Round>& slot, std::uint64_t number) {
  if (slot) displaced_[slot->number].swap(slot);
  const auto found = displaced_.find(number);
  if (found == displaced_.end()) return;
  slot = std::move(found->second);
  displaced_.erase(found);
}

void Stream::erase(const Round& round) {
  const std::uint64_t number = round.number;
  std::unique_ptr<Round>& slot = recent_[number % recent_.size()];
  if (slot.get() == &round) return slot.reset();
  displaced_.erase(number);
}

std::vector<std::uint64_t> Stream::numbers() const {
  std::vector<std::uint64_t> all;
  for (const std::unique_ptr<Round>& round : recent_) {
    if (round) all.push_back(round->number);
  }
  for (const auto& [number, round] : displaced_) all.push_back(number);
  std::ranges::sort(all);
  return all;
}

[[gnu::noinline]] void Stream::touch(Round& round) {
  if (!std::exchange(round.listed, true)) touched_.push_back(&round);
  pe_.scheduler.soon(*this);
}

void Stream::leave(std::uint64_t next) {
  invariant(residents_ != 0, "only a member that has joined leaves");
  --residents_;
  Round& left = round(next);
  if (--left.residents == 0 && next < heard_) touch(left);
}

void Stream::resign(const StreamPosition& cursor) {
  Round& unpaid = round(cursor.next);
  unpaid.ledger.pay(cursor, false);
  if (cursor.next < closed_ || flushing_reports_ || unpaid.ledger.is_long()) touch(unpaid);
}

void Stream::hear(std::uint64_t count) {
  if (count <= heard_) return;
  heard_ = count;
  pe_.scheduler.soon(*this);
}

void Stream::fail(std::uint64_t number, const std::string& error) {
  Round* asked = find(number);
  if (asked == nullptr || std::exchange(asked->failed, true)) return;
  run_in_scope(pe_, asked->ticket, [&] { asked->reply.reject(error); });
}

void Stream::flush_reports() {
  flushing_reports_ = true;
  for (const std::uint64_t number : numbers()) touch(round(number));
}

void Stream::add_report(const Report& report, Unpacker& unpacker) {
  if (is_root() && report.round < settled_ && find(report.round) == nullptr) return;
  Round& reported = round(report.round);
  Ledger ledger;
  unpacker | ledger;
  reported.ledger.add(ledger);
  if (report.has_values) {
    bool has_signature = false;
    unpacker | has_signature;
    if (has_signature) {
      auto signature = std::make_unique<RoundSignature>();
      unpacker | *signature;
      if (reported.signature) {
        reported.signature->require(signature->kind_key, signature->recipient);
        signature->tickets.add(reported.signature->tickets);
      }
      reported.signature = std::move(signature);
    }
    PartialResult gathered;
    unpacker | gathered;
    reported.gathered.merge(gathered);
  }
  if (report.closes) {
    ++reported.closed_children;
    invariant(reported.closed_children <= tree_.children.size(), "a child closes a round once");
    on_child_closed(report.sender, report.round);
  }
  if (report.closes_values) ++reported.children_with_values_closed;
  touch(reported);
}

void Stream::run() {
  while (residents_ != 0) {
    const Round* lowest = find(lowest_);
    if (lowest != nullptr && lowest->residents != 0) break;
    ++lowest_;
  }
  close_rounds();
  if (is_root()) settle();
  // A round that a resident still owes stays listed, since that resident may be at a lower one.
  std::erase_if(touched_, [&](Round* round) {
    if (round->ledger.is_long() && !is_root()) report_ledger(*round);
    if (round->number >= closed_ && !flushing_reports_) {
      round->listed = false;
      return true;
    }
    if (!is_root()) return report(*round);
    conclude(*round);
    return true;
  });
  if (is_root()) collectives_of(collection_).retire_if_done();
}

void Stream::close_rounds() {
  while (closed_ < heard_ && !owed_here(closed_)) {
    Round& oldest = round(closed_);
    if (oldest.closed_children < tree_.children.size()) return on_waiting_for_children(closed_);
    oldest.closure_unreported = true;
    ++closed_;
    if (!std::exchange(oldest.listed, true)) touched_.push_back(&oldest);
  }
}

[[gnu::always_inline]] inline Postbox Stream::to_parent() const {
  return {tree_.parent, handler_of<Raw<&round_report>>.id, collection_.id};
}

void Stream::report_ledger(Round& round) {
  emit(to_parent(), Report{.round = round.number, .sender = pe_.rank, .kind = kind_},
       std::exchange(round.ledger, {}));
}

/// Returns whether there is nothing more to do until the round is touched again.
bool Stream::report(Round& round) {
  if (owed_here(round.number) && !round.closure_unreported && !flushing_reports_) return false;
  const bool is_closed = round.number < closed_;
  const bool values_ready =
      is_closed && round.running == 0 &&
      (round.values_closed || round.children_with_values_closed == tree_.children.size());
  const Report report{
      .round = round.number,
      .sender = pe_.rank,
      .kind = kind_,
      .closes = std::exchange(round.closure_unreported, false),
      .closes_values = values_ready && !std::exchange(round.values_closed, true),
      .has_values = (values_ready || flushing_reports_) && round.gathered.count != 0};
  const Postbox parent = to_parent();
  if (report.has_values && round.signature) {
    emit(parent, report, round.ledger, true, *round.signature, round.gathered);
    round.signature->tickets = {};
  } else if (report.has_values) {
    emit(parent, report, round.ledger, false, round.gathered);
  } else if (report.closes || report.closes_values || !round.ledger.empty()) {
    emit(parent, report, round.ledger);
  }
  if (report.closes_values) on_values_closed(round.number);
  round.ledger = {};
  if (report.has_values) round.gathered = {};
  round.listed = false;
  if (values_ready && round.residents == 0) erase(round);
  return true;
}

void Stream::settle() {
  const std::uint64_t before = settled_;
  while (settled_ < closed_ && round(settled_).ledger.balanced()) {
    Round& oldest = round(settled_++);
    expect(settled_, oldest.ledger.takers());
    if (oldest.ticket) pe_.scopes.split(oldest.ticket, oldest.ledger.takers());
    if (!std::exchange(oldest.listed, true)) touched_.push_back(&oldest);
  }
  if (settled_ == before) return;
  if (touched_.size() > 1) std::ranges::sort(touched_, {}, &Round::number);  // To fire in order.
  on_settled();
}

void Stream::conclude(Round& round) {
  round.listed = false;
  const bool is_settled = round.number < settled_;
  if (is_settled && !wants_values(round)) return erase(round);
  invariant(!is_settled || round.gathered.count <= round.ledger.takers(),
            "a settled round has no more values than members that took it");
  if (is_settled && round.gathered.count == round.ledger.takers()) {
    fire(round);
    return erase(round);
  }
  if (flushing_reports_ && round.reply) {
    round.reply.report_progress(round.gathered.count,
                                round.ledger.takers() + round.ledger.outstanding());
  }
}

}  // namespace amulet::detail
