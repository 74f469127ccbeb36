// A format converts a datatype's elements to those of its accumulator, and back. gen/datatypes.h names each type's.
#pragma once

#include "ops.h"

namespace offramp {
namespace {

template <class T>
struct Plain {
  using Raw = Vector<T>;
  using Wide = Vector<T>;
  static Wide Widen(Raw raw) { return raw; }
  static Raw Narrow(Wide wide) { return wide; }
};

struct F16 {
  using Raw = Halves;
  using Wide = Floats;
  static Wide Widen(Raw raw) { return FromF16(raw); }
  static Raw Narrow(Wide wide) { return ToF16(Canonical(wide)); }
};

// The top half of an f32.
struct Bf16 {
  using Raw = Halves;
  using Wide = Floats;
  static Wide Widen(Raw raw) { return Floats(Extend(raw) << 16); }
  static Raw Narrow(Wide wide) {
    const Words bits = Words(Canonical(wide));
    const Words odd = (bits >> 16) & 1;
    return Truncate((bits + 0x7fff + odd) >> 16);
  }
};

// Calls `use` with the format of `type`.
template <class Use>
void WithFormat(Type type, Use use) {
#define OFFRAMP_USE(name, bytes, is_float, Format) \
  if (type == Type::name) return use(Format());
  OFFRAMP_DATATYPES(OFFRAMP_USE)
#undef OFFRAMP_USE
}

}  // namespace
}  // namespace offramp
