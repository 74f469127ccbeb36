#include "buffer.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

namespace shim {
namespace {

// MPI_Pack counts bytes in an int.
constexpr MPI_Count kPackBytes = 1 << 30;

// A type with no gaps may still permute or repeat bytes. Rather than decode every constructor, have MPI pack bytes that
// spell their own offsets, a digit at a time.
bool packs_in_order(MPI_Datatype type, MPI_Count first_byte, int size) {
  std::vector<unsigned char> spelled(size), packed(size);
  for (int shift = 0; shift < 32 && (size - 1) >> shift; shift += 8) {
    unsigned char* const digits = spelled.data();
    for (int offset = 0; offset < size; offset++) digits[offset] = offset >> shift;
    int position = 0;
    PMPI_Pack(digits - first_byte, 1, type, packed.data(), size, &position, MPI_COMM_SELF);
    if (packed != spelled) return false;
  }
  return true;
}

bool is_in_order(MPI_Datatype type, MPI_Count first_byte, int size) {
  static const int keyval = [] {
    int made;
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &made, nullptr);
    return made;
  }();
  void* verdict;
  int known = 0;
  PMPI_Type_get_attr(type, keyval, &verdict, &known);
  if (!known) PMPI_Type_set_attr(type, keyval, verdict = packs_in_order(type, first_byte, size) ? &real : nullptr);
  return verdict != nullptr;
}

// For an element that is too large for MPI_Pack, and for MPI_BOTTOM, which MPICH's refuses. A collective of one rank is
// a copy between any two types.
void convert(char* origin, int count, MPI_Datatype type, char* packed, MPI_Count bytes, bool packing) {
  MPI_Datatype parts[] = {MPI_DATATYPE_NULL, MPI_BYTE}, run;
  PMPI_Type_contiguous(kPackBytes, MPI_BYTE, &parts[0]);
  const int counts[] = {static_cast<int>(bytes / kPackBytes), static_cast<int>(bytes % kPackBytes)};
  const MPI_Aint offsets[] = {0, static_cast<MPI_Aint>(bytes - counts[1])};
  PMPI_Type_create_struct(2, counts, offsets, parts, &run);
  PMPI_Type_commit(&run);
  if (packing) real.Allgather(origin, count, type, packed, 1, run, MPI_COMM_SELF);
  if (!packing) real.Allgather(packed, 1, run, origin, count, type, MPI_COMM_SELF);
  PMPI_Type_free(&run);
  PMPI_Type_free(&parts[0]);
}

}  // namespace

Buffer::Buffer(const void* base, MPI_Datatype type, std::vector<Block> blocks)
    : base_(static_cast<char*>(const_cast<void*>(base))),
      type_(type),
      blocks_(std::move(blocks)),
      size_(size_of(type)) {
  if (size_ <= 0) return;
  MPI_Count lower_bound;
  PMPI_Type_get_extent_x(type, &lower_bound, &extent_);
  PMPI_Type_get_true_extent_x(type, &first_byte_, &span_);
  dense_ = span_ == size_ && size_ <= INT_MAX && is_in_order(type, first_byte_, size_);
}

bool Buffer::is_valid() const {
  for (const Block& block : blocks_) {
    if (block.count < 0 || (block.count > 0 && type_ == MPI_DATATYPE_NULL)) return false;
  }
  return bytes() == 0 || (base_ != MPI_IN_PLACE && (base_ || first_byte_ != 0));
}

size_t Buffer::bytes() const {
  size_t total = 0;
  for (const Block& block : blocks_) total += block.count * size_;
  return total;
}

std::vector<uint64_t> Buffer::block_bytes() const {
  std::vector<uint64_t> all;
  for (const Block& block : blocks_) all.push_back(block.count * size_);
  return all;
}

const char* Buffer::first_byte() const {
  for (const Block& block : blocks_) {
    if (block.count > 0 && size_ > 0) return origin_of(block) + first_byte_;
  }
  return nullptr;
}

// The kernel reads its two ends. That needs no vendor's library, and gives an error where a load would crash.
bool Buffer::is_host_memory() const {
  const auto last = std::find_if(blocks_.rbegin(), blocks_.rend(), [](const Block& block) { return block.count > 0; });
  if (size_ <= 0 || last == blocks_.rend()) return true;
  char bytes[2];
  const iovec into{bytes, sizeof bytes};
  const iovec ends[] = {{const_cast<char*>(first_byte()), 1},
                        {origin_of(*last) + (last->count - 1) * extent_ + first_byte_ + span_ - 1, 1}};
  return process_vm_readv(getpid(), &into, 1, ends, 2, 0) == sizeof bytes;
}

char* Buffer::contiguous() const {
  char *start = nullptr, *end = nullptr;
  for (const Block& block : blocks_) {
    if (block.count == 0) continue;
    char* const at = origin_of(block) + first_byte_;
    if (!is_run(block) || (start && at != end)) return nullptr;
    if (!start) start = at;
    end = at + block.count * size_;
  }
  return start;
}

void Buffer::copy(char* packed, bool packing) const {
  if (size_ == 0) return;
  for (const Block& block : blocks_) {
    const bool run = is_run(block);
    const MPI_Count step = run ? block.count : std::max<MPI_Count>(kPackBytes / size_, 1);
    for (MPI_Count done = 0; done < block.count; done += step) {
      const MPI_Count count = std::min(step, block.count - done), bytes = count * size_;
      char* const origin = origin_of(block) + done * extent_;
      int position = 0;
      if (run) {
        packing ? memcpy(packed, origin + first_byte_, bytes) : memcpy(origin + first_byte_, packed, bytes);
      } else if (bytes > INT_MAX || origin == MPI_BOTTOM) {
        convert(origin, count, type_, packed, bytes, packing);
      } else if (packing) {
        PMPI_Pack(origin, count, type_, packed, bytes, &position, MPI_COMM_SELF);
      } else {
        PMPI_Unpack(packed, bytes, &position, origin, count, type_, MPI_COMM_SELF);
      }
      packed += bytes;
    }
  }
}

void Buffer::retain_type() {
  if (size_ == 0 || (dense_ && extent_ == size_)) return;
  // MPI_Type_dup would run the program's attribute callbacks.
  PMPI_Type_contiguous(1, type_, &type_);
  PMPI_Type_commit(&type_);
  retained_ = true;
}

void Buffer::release_type() {
  if (retained_) PMPI_Type_free(&type_);
  retained_ = false;
}

}  // namespace shim
