// Counts and combines the answers of a section's members.
#include "amulet/runtime/collectives/section_answers.hpp"

#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

void answers_from_beyond(Pe& pe, const Message& message, const MulticastId& multicast_id,
                         const Reply& gatherer, int answers) {
  pe.service<Junctions>().add(multicast_id, gatherer, unpack<PartialResult>(message.body.bytes),
                              answers);
}

/// It is addressed as a future, though nothing awaits it.
class Gatherer final : public FutureState<void> {
 public:
  Gatherer(Payload payload, const Reply& reply, std::uint64_t members,
           std::function<void()> on_done)
      : FutureState("a section"),
        payload_(std::move(payload)),
        reply_(reply),
        members_(members),
        on_done_(std::move(on_done)) {}

  void accept(const Body& body, bool /*last_use*/) override {
    const InScope in_scope(this_pe().scopes, scope_);
    auto some = unpack<PartialResult>(body.bytes);
    gathered_.merge(some);
    if (gathered_.count == members_) set();
    if (ready() && on_done_) on_done_();
    if (!reply_) return;
    if (ready() || !gathered_.error.empty())
      return payload_.answer(gathered_, std::exchange(reply_, {}));
    awaited_by(reply_)->set_progress(gathered_.count, members_);
  }

 private:
  Payload payload_;
  Reply reply_;
  std::uint64_t members_;
  std::function<void()> on_done_;
  PartialResult gathered_;
  ScopeHold scope_ = ScopeHold::on_present();
};

}  // namespace

Reply gather_answers(Payload payload, const Reply& reply, std::uint64_t members,
                     std::function<void()> on_done) {
  awaited_by(reply)->set_progress(0, members);
  return expect_reply(*new Gatherer(std::move(payload), reply, members, std::move(on_done)));
}

/// An error goes on at once, as other members may be waiting for the one that threw.
class Junctions::Combiner final : public FutureState<void> {
 public:
  Combiner(Junctions& owner, const Reply& gatherer, std::uint64_t members)
      : FutureState("a section"), owner_(owner), gatherer_(gatherer), left_(members) {
    owner.combiners_[serial_] = this;
  }

  void accept(const Body& body, bool /*last_use*/) override {
    auto some = unpack<PartialResult>(body.bytes);
    left_ -= some.count;
    gathered_.merge(some);
    if (left_ == 0 || !gathered_.error.empty() || owner_.is_reporting_) pass_on();
    if (left_ != 0) return;
    owner_.combiners_.erase(serial_);
    set();
  }
  void pass_on() {
    if (gathered_.count != 0) emit(gatherer_, std::exchange(gathered_, {}));
  }

 private:
  Junctions& owner_;
  const std::uint64_t serial_ = ++owner_.started_;
  Reply gatherer_;
  std::uint64_t left_;
  PartialResult gathered_;
};

Reply Junctions::combine_for(const Reply& gatherer, std::uint64_t members) {
  return expect_reply(*new Combiner(*this, gatherer, members));
}

void Junctions::add(const MulticastId& multicast_id, const Reply& gatherer, PartialResult gathered,
                    int answers) {
  Junction& junction = open_[multicast_id];
  junction.gatherer = gatherer;
  junction.gathered.merge(gathered);
  junction.answers += answers;
  if (junction.answers != junction.upstream.answers) return;
  if (junction.upstream.pe != Upstream::kCaller) {
    post<&answers_from_beyond>(pe_, junction.upstream.pe,
                               {.body = pack_body(junction.gathered).view()}, multicast_id,
                               gatherer, junction.answers);
  } else if (junction.gathered.count != 0) {
    emit(gatherer, junction.gathered);
  }
  open_.erase(multicast_id);
}

void Junctions::prepare_report() {
  is_reporting_ = true;
  for (const auto& [serial, combiner] : combiners_) combiner->pass_on();
  for (auto& [multicast_id, junction] : open_) {
    if (junction.gathered.count != 0) emit(junction.gatherer, std::exchange(junction.gathered, {}));
  }
}

class MulticastVisits::Visit final : public Pooled, public Answers {
 public:
  Visit(MulticastVisits& visits, const Reply& gatherer, MulticastId multicast_id)
      : visits_(visits), gatherer_(gatherer), multicast_id_(std::move(multicast_id)) {}

  void frames_ended() override {
    if (multicast_id_.second == 0) {
      send_gathered();
    } else {
      this_pe().service<Junctions>().add(multicast_id_, gatherer_, std::move(gathered), 1);
    }
    visits_.open_.erase(this);
  }
  void add_failure(std::string error) override {
    emit(gatherer_, PartialResult{.count = 1, .partial = {}, .error = std::move(error)});
  }
  void send_gathered() {
    if (gathered.count != 0) emit(gatherer_, std::exchange(gathered, {}));
  }

 private:
  MulticastVisits& visits_;
  Reply gatherer_;
  MulticastId multicast_id_;
};

MulticastVisits::MulticastVisits(Pe& /*pe*/) {}

MulticastVisits::~MulticastVisits() = default;

Answers* MulticastVisits::begin(const Reply& gatherer, const MulticastId& multicast_id) {
  if (!gatherer) return nullptr;
  auto* visit = new Visit(*this, gatherer, multicast_id);
  visit->running = 1;
  open_.emplace(visit, visit);
  return visit;
}

void MulticastVisits::prepare_report() {
  for (const auto& [address, visit] : open_) visit->send_gathered();
}

}  // namespace amulet::detail
