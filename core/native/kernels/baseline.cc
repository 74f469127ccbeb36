// The kernels for any processor. On Arm that means NEON as of Armv8.0, which converts f16 but has no arithmetic on it.
#include "kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

constexpr size_t kVectorBytes = 16;
#include "loops.h"

namespace offramp {
namespace {

#ifdef __aarch64__

constexpr char kName[] = "neon";

inline Words Extend(Halves halves) { return Words(vmovl_u16(uint16x4_t(halves))); }
inline Halves Truncate(Words words) { return Halves(vmovn_u32(uint32x4_t(words))); }
inline Floats FromF16(Halves halves) { return Floats(vcvt_f32_f16(float16x4_t(halves))); }
inline Halves ToF16(Floats floats) { return Halves(vcvt_f16_f32(float32x4_t(floats))); }

#else

constexpr char kName[] = "baseline";

inline Words Extend(Halves halves) { return __builtin_convertvector(halves, Words); }
inline Halves Truncate(Words words) { return __builtin_convertvector(words, Halves); }

// An f32 has 13 more bits of fraction than an f16, and its exponent's bias is 112 higher.
constexpr int kExtraBits = 13;
constexpr uint32_t kExtraBias = 112 << 23;

inline Floats FromF16(Halves halves) {
  const Words bits = Extend(halves);
  const Words magnitude = bits & 0x7fff;
  const Floats subnormal = __builtin_convertvector(Vector<int32_t>(magnitude), Floats) * 0x1p-24f;
  Words result = magnitude < 0x400 ? Words(subnormal) : (magnitude << kExtraBits) + kExtraBias;
  result |= Words(magnitude >= 0x7c00) & 0x7f800000;
  // Like the hardware, this quiets a NaN and keeps its payload.
  result |= Words(magnitude > 0x7c00) & 0x00400000;
  return Floats(result | (bits & 0x8000) << 16);
}

inline Halves ToF16(Floats floats) {
  const Words bits = Words(floats) & 0x7fffffff;
  const Floats magnitude = Floats(bits);
  const Words odd = (bits >> kExtraBits) & 1;
  const Words normal = (bits - kExtraBias + 0xfff + odd) >> kExtraBits;
  // Just above 0.5, f32 are spaced as f16's subnormals are, so the addition does the rounding.
  const Words subnormal = Words(magnitude + 0.5f) & 0x7ff;
  Words result = magnitude < 0x1p-14f ? subnormal : normal;
  result = magnitude >= 0x1p16f ? 0x7c00 : result;
  result = magnitude != magnitude ? 0x7e00 : result;
  return Truncate(result | (Words(floats) >> 16 & 0x8000));
}

#endif

}  // namespace

const Kernels& BaselineKernels() {
  static constexpr Kernels kKernels = {kName, Widen, Reduce, Finish};
  return kKernels;
}

}  // namespace offramp
