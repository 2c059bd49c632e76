// What a torture run writes down, and the oracle that judges it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace torture {

/// Names a request, or a life: one element from its construction to its destruction.
using Id = std::int64_t;
using Ids = std::vector<Id>;
/// The host's monotonic clock, which all PEs of a test share. It only puts events in order.
using Time = std::int64_t;

enum class Verb : std::uint8_t {
  create,
  letter,  ///< A send, a call or a multicast.
  mail,    ///< To an inbox.
  broadcast,
  contribute,
  insert,
  destroy,
  destroy_array,
};

struct Request {
  Id id = 0;
  Verb verb = Verb::create;
  int side = 0;   ///< Array 0, or array 1, which is bound to it.
  Id sender = 0;  ///< A life, or a PE's driver.
  std::vector<int> indices;
  bool has_future = false;
  bool names_targets = false;  ///< Its result lists the lives that ran it.
  Time time = 0;
};

/// A future's, or with no request a callback's.
struct Outcome {
  Id request = 0;
  int side = 0;
  Ids values;
  std::string error;
  Time time = 0;
};

struct Birth {
  Id life = 0;
  Id request = 0;
  int index = 0;
  bool throws = false;  ///< Its constructor does, in the end.
  Time time = 0;
};

struct Death {
  Id life = 0;
  std::uint64_t unread_mail = 0;
  Time time = 0;
};

struct Run {
  Id life = 0;
  Id request = 0;
  Time time = 0;
  Time end = 0;
};

struct History {
  std::vector<Request> requests;
  std::vector<Outcome> outcomes;
  std::vector<Birth> births;
  std::vector<Death> deaths;
  std::vector<Run> runs;
  std::vector<std::string> faults;  ///< Those that an object saw for itself.
};

/// Returns the first breach of the contracts, or nothing. At `calm`, the job was quiescent, every
/// letter could have been delivered, and every member had contributed; 0 means it never was. By the
/// end, both arrays have been destroyed.
std::string judge(History history, Time calm);

}  // namespace torture
