// The protocol of rounds.
#include "amulet/comlib/internal/rounds.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "amulet/comlib/internal/probe.hpp"
#include "amulet/runtime/control/deadlock.hpp"
#include "amulet/runtime/messages/post.hpp"
#include "amulet/runtime/objects/collections.hpp"

namespace amulet::detail {
namespace {

/// Stragglers are counted together for this long.
constexpr Duration kCountingDelay = std::chrono::microseconds(5);

}  // namespace

Rounds::Rounds(Instance& instance, Callback<> on_finish)
    : instance_(instance),
      pe_(instance.pe),
      on_finish_(std::move(on_finish)),
      tree_(tree_links(pe_.topology(), 0, pe_.rank)),
      children_(tree_.children.size()) {}

void Rounds::tell(int to, const Note& note) {
  instance_.send(to, Instance::kRoundsChannel, Head(note).bytes(), {});
}

Collection* Rounds::sources() const {
  return pe_.collections->find(collection_id_of(instance_.descriptor.sources()));
}

bool Rounds::is_live(const Key& key) const {
  const Collection* collection = sources();
  return collection != nullptr &&
         (collection->find(key) != nullptr || !collection->locations->is_unclaimed(key));
}

void Rounds::end(const Object* source) {
  const comlib::Members& members = instance_.descriptor.sources();
  if (source == nullptr || source->identity().id != collection_id_of(members) ||
      !(members.all() || std::ranges::binary_search(keys_of(members), source->key))) {
    throw Error(fmt::format("end_round was called from outside the sources of \"{}\", which are {}",
                            instance_.spec.name, to_string(members)));
  }
  const int home = collection_of(*source).locations->home_of(source->key);
  Tickets tickets;
  if (on_finish_ && pe_.outbox.scope() != nullptr) tickets.add(pe_.outbox.issue());
  if (home != pe_.rank) {
    return tell(home, {Note::Kind::source_ended, closed_, source->key, {}, std::move(tickets)});
  }
  count_end(source->key, tickets);
  // The rest of this method, and of a constructor's siblings, comes first.
  if (missing_.empty()) pe_.scheduler.soon(instance_.exchange.deferred());
}

void Rounds::count_end(const Key& key, const Tickets& tickets) {
  const std::uint64_t round = ended_ + ++ends_[key];
  missing_.erase(key);
  if (!tickets.empty()) tickets_[round].add(tickets);
}

Tickets Rounds::take_tickets(std::uint64_t round) {
  auto found = tickets_.extract(round);
  return found ? std::move(found.mapped()) : Tickets();
}

void Rounds::receive(int from, Bytes packed) {
  const auto note = unpack<Note>(packed);
  switch (note.kind) {
    case Note::Kind::source_ended:
      // News of a source's death can overtake its last call, and that round may have gone without
      // it.
      if (note.number < ended_ && !is_live(note.source)) return pe_.scopes.redeem(note.tickets);
      count_end(note.source, note.tickets);
      return advance();
    case Note::Kind::ended: {
      Child& child = children_[std::ranges::find(tree_.children, from) - tree_.children.begin()];
      child.ended_early.insert(note.number);
      while (child.ended_early.erase(child.ended + 1) != 0) ++child.ended;
      if (!note.tickets.empty()) tickets_[note.number].add(note.tickets);
      summary_.parcels += note.summary.parcels;
      summary_.bytes += note.summary.bytes;
      [[fallthrough]];
    }
    case Note::Kind::prompt:
      begun_ = std::max(begun_, note.number);
      return advance();
    case Note::Kind::close:
      return close(note.summary);
    case Note::Kind::first_count:
      --counts_due_;
      [[fallthrough]];
    case Note::Kind::count:
      closing_balance() += note.number;
      return pe_.scheduler.eventually(*this);
  }
}

void Rounds::review() {
  missing_.clear();
  advance();
}

std::vector<Key> Rounds::home_sources() const {
  const Collection* collection = sources();
  if (collection == nullptr) return {};
  std::vector<Key> keys = collection->locations->away_keys();
  for (const Object* resident : collection->residents()) {
    if (collection->locations->home_of(resident->key) == pe_.rank) keys.push_back(resident->key);
  }
  const comlib::Members& members = instance_.descriptor.sources();
  std::erase_if(keys, [&](const Key& key) {
    return !members.all() && !std::ranges::binary_search(keys_of(members), key);
  });
  return keys;
}

void Rounds::list_missing() {
  if (const Collection* collection = sources()) {
    collection->locations->on_loss = &instance_.exchange.deferred();
  }
  for (const Key& key : home_sources()) {
    if (!ends_.contains(key)) missing_.insert(key);
  }
}

std::vector<Key> Rounds::unclosed_ends() const {
  std::vector<Key> all;
  for (const Key& key : home_sources()) {
    const auto ahead = ends_.find(key);
    all.insert(all.end(), ended_ - closed_ + (ahead == ends_.end() ? 0 : ahead->second), key);
  }
  return all;
}

void Rounds::resume_overdue(std::uint64_t deliveries) {
  finishing_ = true;
  closing_balance() += deliveries;
  // A PE reports its deliveries only once it knows the route.
  for (int to = 1; to < pe_.num_pes; ++to) tell(to, {.kind = Note::Kind::prompt});
  pe_.scheduler.eventually(*this);
}

void Rounds::resume_ends(const std::vector<Key>& ends) {
  for (const Key& key : ends) {
    tell(sources()->locations->home_of(key), {.kind = Note::Kind::source_ended, .source = key});
  }
}

bool Rounds::children_have_ended() {
  bool all = true;
  for (std::size_t i = 0; i < children_.size(); ++i) {
    if (children_[i].ended > ended_) continue;
    all = false;
    if (std::exchange(children_[i].prompted, ended_ + 1) > ended_) continue;
    tell(tree_.children[i], {.kind = Note::Kind::prompt, .number = ended_ + 1});
  }
  return all;
}

void Rounds::advance() {
  while (instance_.ready() && (begun_ > ended_ || !ends_.empty())) {
    if (missing_.empty()) list_missing();
    if (!missing_.empty() || !children_have_ended()) return;
    boost::unordered::erase_if(ends_, [](auto& source) { return --source.second == 0; });
    ++ended_;
    if (pe_.rank == 0) {
      close_if_due();
    } else {
      tell(tree_.parent, {.kind = Note::Kind::ended,
                          .number = ended_,
                          .summary = std::exchange(summary_, {}),
                          .tickets = take_tickets(ended_)});
    }
  }
}

void Rounds::close_if_due() {
  if (ended_ == closed_ || finishing_) return;
  finishing_ = true;
  summary_.costs = pe_.service<Probe>().known();
  close(std::exchange(summary_, {}));
}

void Rounds::close(const comlib::RoundSummary& summary) {
  ++closed_;
  counts_due_ = children_.size();
  counted_ = false;
  for (const int child : tree_.children) {
    tell(child, {.kind = Note::Kind::close, .summary = summary});
  }
  pe_.outbox.flush();
  Channel& top = *instance_.channels.front();
  top.strategy->close_round(top.link, summary);
  pe_.scheduler.eventually(*this);
}

void Rounds::strategy_ran() {
  if (!counted_) pe_.scheduler.eventually(*this);
}

void Rounds::redeem(std::uint64_t epoch, std::uint64_t count) {
  balance_[epoch] -= count;
  if (count == 0 || epoch != closing_epoch() || !counted_) return;
  if (pe_.rank == 0) return pe_.scheduler.eventually(*this);
  if (counting_) return;
  counting_.emplace(pe_.outbox);
  pe_.scheduler.set(*this, pe_.transport.now() + kCountingDelay);
}

void Rounds::ring() {
  counting_.reset();
  pe_.scheduler.eventually(*this);
}

void Rounds::run() {
  const auto exchanging = [](const auto& channel) { return channel->strategy->exchanging(); };
  if (!counted_ && (counts_due_ != 0 || std::ranges::any_of(instance_.channels, exchanging))) {
    return;
  }
  const bool first = !std::exchange(counted_, true);
  if (pe_.rank != 0) {
    if (!first && closing_balance() == 0) return;
    return tell(tree_.parent, {.kind = first ? Note::Kind::first_count : Note::Kind::count,
                               .number = std::exchange(closing_balance(), 0)});
  }
  if (!finishing_ || closing_balance() != 0) return;
  finishing_ = false;
  if (on_finish_) pe_.scopes.run_for(take_tickets(closed_), [&] { on_finish_(); });
  close_if_due();
}

void Rounds::report(std::vector<std::string>& lines) const {
  const std::string name = fmt::format("\"{}\"", instance_.spec.name);
  if (const Collection* collection = sources(); collection != nullptr && !missing_.empty()) {
    const std::string others =
        missing_.size() == 1 ? "" : fmt::format(" and {} more", missing_.size() - 1);
    lines.push_back(report_line(
        name,
        fmt::format("waits for end_round from {}{}, in round {}",
                    collection->name_of(*std::ranges::min_element(missing_)), others, ended_)));
  }
  if (finishing_) {
    lines.push_back(report_line(name, "waits for the messages of a closed round to be delivered"));
  }
}

}  // namespace amulet::detail
