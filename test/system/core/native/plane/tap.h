#pragma once

#include "mutations.h"
#include "sockets.h"

namespace offramp::test {

// Stands between two planes. It passes their records on in pieces of any size, and changes some.
class Tap {
 public:
  struct Plan {
    // By kind: one record in so many is changed, or none.
    uint64_t odds[16];
    // A group that the mutated records must not name.
    std::string stranger;
    size_t changes = 0;
  };

  // Takes the second of each pair.
  Tap(Plan& plan, Sockets& near, Sockets& far) : plan_(plan), sides_{{std::move(near[1])}, {std::move(far[1])}} {}

  // Returns whether any bytes moved.
  bool Pump() {
    const bool moved = Pass(sides_[0], sides_[1]) | Pass(sides_[1], sides_[0]);
    for (int side : {0, 1}) {
      if (sides_[side].ended && sides_[1 - side].out.empty()) sides_[1 - side].socket = Descriptor();
    }
    return moved;
  }

 private:
  struct Side {
    Descriptor socket;
    // The bytes received from this end, and the bytes still to send to it.
    std::string in = {}, out = {};
    bool ended = false;
  };

  bool Pass(Side& from, Side& to) {
    static char buffer[1 << 18];
    const ssize_t taken = from.ended ? -1 : recv(from.socket.get(), buffer, sizeof buffer, 0);
    const bool ends = !from.ended && (taken == 0 || (taken < 0 && errno != EAGAIN));
    from.ended |= ends;
    if (taken > 0) from.in.append(buffer, taken);
    for (Record record; !from.ended && record.TakeFrom(from.in);) Forward(record, from, to);
    if (to.out.empty()) return taken > 0 || ends;
    const size_t piece = OneIn(3) ? std::min<size_t>(to.out.size(), 1 + OfBits(7)) : to.out.size();
    const ssize_t sent = send(to.socket.get(), to.out.data(), piece, MSG_NOSIGNAL);
    to.out.erase(0, sent >= 0 ? sent : errno == EAGAIN ? 0 : to.out.size());
    return true;
  }

  void Forward(Record record, Side& from, Side& to) {
    if (record.payload.size() <= 4096) seen_.push_back(record);
    const uint64_t odds = plan_.odds[int(record.kind)];
    if (odds == 0 || !OneIn(odds)) return void(to.out += record.Encode());
    plan_.changes++;
    switch (Below(16)) {
      case 0:
        return;
      case 1:
        to.out += record.Encode();
        break;
      case 2:
        if (!seen_.empty()) to.out += Pick(seen_).Encode();
        break;
      case 3:
        to.out += record.Encode().substr(0, Below(kRecordHeaderBytes + record.payload.size()));
        from.ended = true;
        return;
      case 4:
        if (record.kind == Kind::kFrame) record = Record::Of(Kind::kFrame, record.payload + Nested(1, plan_.stranger));
        break;
      default:
        MutateRecord(record);
    }
    to.out += record.Encode();
  }

  Plan& plan_;
  Side sides_[2];
  std::vector<Record> seen_;
};

}  // namespace offramp::test
