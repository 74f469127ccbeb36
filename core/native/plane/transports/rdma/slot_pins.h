// One transport's registrations of its thread's staging. Each slab holds its own, so they last until the slab is
// unmapped.
#pragma once

#include <algorithm>

#include "domain.h"

namespace offramp::plane::rdma {

// Its methods throw Exhausted.
class SlotPins {
 public:
  explicit SlotPins(Staging& staging) : staging_(staging) {}

  // For this side's work requests. The whole slab is pinned, but the other side can reach none of it.
  ibv_sge Local(const std::shared_ptr<Domain>& domain, const SlotSpan& bytes) {
    Slab& slab = *bytes.slab;
    std::shared_ptr<void>& pin = slab.attachments[this];
    if (!pin) pin = std::make_shared<Pin>(domain, Pin::kStaging, Region{nullptr, slab.data, slab.bytes});
    return static_cast<const Pin*>(pin.get())->LocalAt(bytes.data, bytes.length);
  }

  // A slab serves many groups, so the other side gets a key to the one slot, and only to write.
  Remote Expose(const std::shared_ptr<Domain>& domain, const SlotSpan& room, uint64_t group) {
    Slab& slab = *room.slab;
    uint8_t* const slot = room.data - (room.data - slab.data) % slab.slot_bytes;
    Slab::Exposure& exposure = slab.exposures[slot];
    exposure.group = group;
    std::shared_ptr<void>& key = exposure.keys[this];
    if (!key) key = std::make_shared<Key>(domain, Region{nullptr, slot, slab.slot_bytes});
    return static_cast<Key*>(key.get())->Open(room);
  }

  // The queue pair must have been destroyed.
  void Clear() { staging_.Detach(this); }

 private:
  class Key {
   public:
    Key(std::shared_ptr<Domain> domain, const Region& slot)
        : pin_(std::move(domain), Pin::kExposed, slot), clean_from_(slot.data), clean_to_(slot.data) {}

    // A completion does not say where the sender wrote. Clear the range, so that a sender that writes elsewhere cannot
    // pass off another group's old bytes as its message.
    Remote Open(const SlotSpan& room) {
      uint8_t *const from = room.data, *const to = from + room.length;
      if (from < clean_from_ || to > clean_to_) {
        std::fill(from, to, 0);
        const bool joins = from <= clean_to_ && to >= clean_from_;
        clean_from_ = joins ? std::min(from, clean_from_) : from;
        clean_to_ = joins ? std::max(to, clean_to_) : to;
      }
      return pin_.RemoteAt(from);
    }

   private:
    const Pin pin_;
    // These bytes have held only this group's data since they were cleared.
    uint8_t *clean_from_, *clean_to_;
  };

  Staging& staging_;
};

}  // namespace offramp::plane::rdma
