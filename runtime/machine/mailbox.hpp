// A lock-free queue of packets from any number of threads to one.
#pragma once

#include <atomic>
#include <new>
#include <utility>

#include "amulet/runtime/machine/transport.hpp"

namespace amulet::detail {

/// A packet and the PE that it is for.
struct AddressedPacket {
  int to = 0;
  Packet packet;
};

class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  ~Mailbox() {
    for (int to = 0; has_news() || oldest_ != nullptr;) {
      Packet dropped;
      pop(to, dropped);
    }
  }

  void push(int to, Packet&& packet) {
    SharedBytes memory = allocate_bytes(sizeof(Node));
    void* place = writable(memory);
    auto* node = new (place) Node{std::move(memory), newest_.load(), {to, std::move(packet)}};
    while (!newest_.compare_exchange_weak(node->next, node)) {
    }
  }

  /// Whether anything was pushed since `pop` last looked. Any thread may ask.
  bool has_news() const { return newest_.load() != nullptr; }

  /// For one thread at a time. Keeps each pusher's order.
  bool pop(int& to, Packet& packet) {
    if (oldest_ == nullptr) {
      if (!has_news()) return false;
      for (Node* node = newest_.exchange(nullptr); node != nullptr;) {
        Node* older = std::exchange(node->next, oldest_);
        oldest_ = std::exchange(node, older);
      }
    }
    Node* node = std::exchange(oldest_, oldest_->next);
    to = node->addressed.to;
    packet = std::move(node->addressed.packet);
    const SharedBytes memory = std::move(node->memory);
    node->~Node();
    return true;
  }

 private:
  struct Node {
    SharedBytes memory;  ///< Holds this node.
    Node* next;
    AddressedPacket addressed;
  };

  alignas(64) std::atomic<Node*> newest_{nullptr};
  alignas(64) Node* oldest_ = nullptr;
};

}  // namespace amulet::detail
