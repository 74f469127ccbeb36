#include "reductions.h"

#include <algorithm>

#include "datatypes.h"

namespace shim {
namespace {

enum Family { kSigned, kUnsigned, kInteger, kReal, kComplex, kBool, kLogical, kByte, kIntegerPair, kRealPair, kOther };

template <class Handle>
bool is_any_of(Handle handle, std::initializer_list<Handle> handles) {
  return std::find(handles.begin(), handles.end(), handle) != handles.end();
}

Family family_of(MPI_Datatype type) {
  const auto is = [&](std::initializer_list<MPI_Datatype> types) { return is_any_of(type, types); };
  if (is({MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION})) return kReal;
  if (is({MPI_INT, MPI_LONG, MPI_LONG_LONG, MPI_SHORT, MPI_SIGNED_CHAR})) return kSigned;
  if (is({MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T})) return kSigned;
  if (is({MPI_UNSIGNED, MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UNSIGNED_SHORT})) return kUnsigned;
  if (is({MPI_UNSIGNED_CHAR, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T})) return kUnsigned;
  if (is({MPI_INTEGER, MPI_AINT, MPI_OFFSET, MPI_COUNT})) return kInteger;
  if (is({MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_CXX_DOUBLE_COMPLEX})) return kComplex;
  if (is({MPI_COMPLEX, MPI_DOUBLE_COMPLEX})) return kComplex;
  if (is({MPI_C_BOOL, MPI_CXX_BOOL})) return kBool;
  if (is({MPI_LOGICAL})) return kLogical;
  if (is({MPI_BYTE})) return kByte;
  if (is({MPI_2INT, MPI_2INTEGER})) return kIntegerPair;
  if (is({MPI_2REAL, MPI_2DOUBLE_PRECISION})) return kRealPair;
#if defined(MPI_REAL8) && defined(MPI_COMPLEX16) && defined(MPI_INTEGER8)  // Open MPI has them only with Fortran.
  if (is({MPI_REAL4, MPI_REAL8})) return kReal;
  if (is({MPI_COMPLEX8, MPI_COMPLEX16})) return kComplex;
  if (is({MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8})) return kInteger;
#endif
  return kOther;
}

std::optional<offramp_op> op_of(MPI_Op op, Family family) {
  const bool c_integer = family == kSigned || family == kUnsigned, integer = c_integer || family == kInteger;
  const bool ordered = integer || family == kReal, bits = integer || family == kByte;
  const bool truth = c_integer || family == kBool, pair = family == kIntegerPair || family == kRealPair;
  // Compilers differ on the bits of .TRUE., and bitwise ops keep them.
  const bool logical = family == kLogical;
  if (op == MPI_SUM && (ordered || family == kComplex)) return OFFRAMP_SUM;
  if (op == MPI_PROD && ordered) return OFFRAMP_PRODUCT;
  if (op == MPI_MIN && ordered) return OFFRAMP_MIN;
  if (op == MPI_MAX && ordered) return OFFRAMP_MAX;
  if ((op == MPI_BAND && bits) || (op == MPI_LAND && logical)) return OFFRAMP_BAND;
  if ((op == MPI_BOR && bits) || (op == MPI_LOR && logical)) return OFFRAMP_BOR;
  if ((op == MPI_BXOR && bits) || (op == MPI_LXOR && logical)) return OFFRAMP_BXOR;
  if (op == MPI_LAND && truth) return OFFRAMP_LAND;
  if (op == MPI_LOR && truth) return OFFRAMP_LOR;
  if (op == MPI_LXOR && truth) return OFFRAMP_LXOR;
  if (op == MPI_MINLOC && pair) return OFFRAMP_MINLOC;
  if (op == MPI_MAXLOC && pair) return OFFRAMP_MAXLOC;
  return std::nullopt;
}

// Whether every MPI gives the same result for this integer reduction.
bool is_exact(MPI_Datatype type, MPI_Op op, Family family, int bytes) {
  // Open MPI's vector code saturates narrow sums.
  if (op == MPI_SUM || op == MPI_PROD) return bytes >= 4;
  // Some releases of both MPIs compare these with the wrong sign.
  if (op == MPI_MIN || op == MPI_MAX) return family != kUnsigned && !is_any_of(type, {MPI_AINT, MPI_OFFSET, MPI_COUNT});
  // Any value but 0 means true, and MPIs differ on which they return.
  return !is_any_of(op, {MPI_LAND, MPI_LOR, MPI_LXOR});
}

}  // namespace

std::optional<Elements> reduction_of(MPI_Datatype type, MPI_Op op) {
  const Family family = family_of(type);
  const auto kernel = op_of(op, family);
  if (!kernel) return std::nullopt;
  const bool halves = family == kComplex || family == kIntegerPair || family == kRealPair;
  const int bytes = size_of(type) / (halves ? 2 : 1);
  if (!is_any_of(bytes, {1, 2, 4, 8})) return std::nullopt;
  if (family == kReal || family == kComplex || family == kRealPair) {
    if (bytes < 4) return std::nullopt;
    return Elements{bytes == 4 ? OFFRAMP_F32 : OFFRAMP_F64, *kernel, bytes, false};
  }
  const bool is_signed = family == kSigned || family == kInteger || family == kIntegerPair;
  const auto integer = offramp_type((is_signed ? OFFRAMP_I8 : OFFRAMP_U8) + __builtin_ctz(bytes));
  return Elements{integer, *kernel, bytes, is_exact(type, op, family, bytes)};
}

}  // namespace shim
