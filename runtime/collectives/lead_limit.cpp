// The question to the root, and its answer.
#include "amulet/runtime/collectives/lead_limit.hpp"

#include "amulet/runtime/collectives/collectives.hpp"
#include "amulet/runtime/messages/post.hpp"

namespace amulet::detail {
namespace {

constexpr Duration kLongestStall = std::chrono::milliseconds(250);
/// Roughly what an open round holds besides its value.
constexpr std::uint64_t kBytesForRound = 512;

void ask_for_round(Pe& pe, const Message& message, int asker, std::uint64_t round) {
  if (Collectives* collectives = collectives_for(pe, message)) {
    collectives->contributions.lead_limit.asked(asker, round);
  }
}

void round_delivered(Pe& pe, const Message& message, bool stalled) {
  if (Collectives* collectives = collectives_for(pe, message)) {
    collectives->contributions.lead_limit.answered(stalled);
  }
}

}  // namespace

LeadLimit::~LeadLimit() {
  collection_.pe.scheduler.cancel(*this);
  if (gate_ && !collection_.pe.scheduler.halted()) gate_->open();
}

void LeadLimit::contributed(Activity& producer, std::uint64_t round, const PartialResult& values) {
  Pe& pe = collection_.pe;
  if (round >= counted_) {
    counted_ = round + 1;
    Sizer sizer;
    if (values.partial) values.partial->write(sizer);
    lead_ += kBytesForRound + sizer.size();
  }
  if (!gate_ && lead_ > most_lead_) {
    lead_ = 0;
    asked_for_ = counted_ - 1;
    gate_ = std::make_shared<Gate>();
    post<&ask_for_round>(pe, collection_.spec.root, {.target = collection_.id}, pe.rank,
                         asked_for_);
  }
  if (!gate_ || round < asked_for_) return;
  producer.gate = gate_;
  pe.outbox.press();
}

void LeadLimit::asked(int pe, std::uint64_t round) {
  askers_.emplace(round, pe);
  if (!owes_answers_) {
    owes_answers_.emplace(collection_.pe.outbox);
    delivered_at_alarm_ = delivered_;
    collection_.pe.scheduler.set(*this, collection_.pe.transport.now() + kLongestStall);
  }
  answer(delivered_, false);
}

void LeadLimit::answer(std::uint64_t before_round, bool stalled) {
  Pe& pe = collection_.pe;
  while (!askers_.empty() && askers_.begin()->first < before_round) {
    const int asker = askers_.extract(askers_.begin()).mapped();
    pe.outbox.push_back_on(asker);  // A result that was broadcast may still be waiting here.
    post<&round_delivered>(pe, asker, {.target = collection_.id}, stalled);
  }
  if (!askers_.empty()) return;
  pe.scheduler.cancel(*this);
  owes_answers_.reset();
}

void LeadLimit::ring() {
  if (std::exchange(delivered_at_alarm_, delivered_) == delivered_) return answer(UINT64_MAX, true);
  collection_.pe.scheduler.set(*this, collection_.pe.transport.now() + kLongestStall);
}

void LeadLimit::answered(bool stalled) {
  invariant(gate_ != nullptr, "the root answers each question once");
  most_lead_ = stalled ? 2 * most_lead_ : kUsualLead;
  std::exchange(gate_, nullptr)->open();
}

}  // namespace amulet::detail
