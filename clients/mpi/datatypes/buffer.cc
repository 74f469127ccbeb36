#include "buffer.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <utility>

namespace shim {
namespace {

// MPI_Pack counts bytes in an int.
constexpr MPI_Count kPackBytes = 1 << 30;

// A type with no gaps may still permute or repeat bytes. To find out without decoding every constructor, fill each byte
// with its own offset and have MPI pack the result. Each round checks 8 bits of the offsets.
bool packs_in_order(MPI_Datatype type, MPI_Count first_byte, int size) {
  std::vector<unsigned char> offsets(size), packed(size);
  for (int shift = 0; shift < 32 && (size - 1) >> shift; shift += 8) {
    unsigned char* const digits = offsets.data();
    for (int offset = 0; offset < size; offset++) digits[offset] = offset >> shift;
    int position = 0;
    PMPI_Pack(digits - first_byte, 1, type, packed.data(), size, &position, MPI_COMM_SELF);
    if (packed != offsets) return false;
  }
  return true;
}

bool is_in_order(MPI_Datatype type, MPI_Count first_byte, int size) {
  static const int keyval = [] {
    int made;
    PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &made, nullptr);
    return made;
  }();
  void* in_order;
  int known = 0;
  PMPI_Type_get_attr(type, keyval, &in_order, &known);
  if (!known) PMPI_Type_set_attr(type, keyval, in_order = packs_in_order(type, first_byte, size) ? &real : nullptr);
  return in_order != nullptr;
}

// Packs or unpacks where MPI_Pack cannot: an element that is too large, or MPI_BOTTOM on MPICH. A collective on
// MPI_COMM_SELF copies between any two types.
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

const Buffer::Layout& Buffer::layout_of(MPI_Datatype type) {
  if (type == last_layout_.type) return last_layout_;
  Layout& layout = last_layout_ = {type, size_of(type)};
  if (layout.size <= 0) return layout;
  MPI_Count lower_bound;
  PMPI_Type_get_extent_x(type, &lower_bound, &layout.extent);
  PMPI_Type_get_true_extent_x(type, &layout.first_byte, &layout.span);
  layout.is_dense =
      layout.span == layout.size && layout.size <= INT_MAX && is_in_order(type, layout.first_byte, layout.size);
  return layout;
}

void Buffer::add(MPI_Datatype type, MPI_Count count, MPI_Count first) {
  add_at_byte(type, count, count > 0 ? first * layout_of(type).extent : 0);
}

void Buffer::add_at_byte(MPI_Datatype type, MPI_Count count, MPI_Count offset) {
  // The type of an empty block may be anything.
  const Block& block = blocks_.emplace_back(Block{base_ + offset, count, count > 0 ? layout_of(type) : Layout{}});
  if (count < 0 || (count > 0 && type == MPI_DATATYPE_NULL)) is_valid_ = false;
  if (block.bytes() > 0 && (base_ == MPI_IN_PLACE || !block.start())) is_valid_ = false;
}

Buffer Buffer::block(int index) const {
  Buffer part(base_);
  part.blocks_ = {blocks_[index]};
  return part;
}

size_t Buffer::bytes() const {
  size_t total = 0;
  for (const Block& block : blocks_) total += block.bytes();
  return total;
}

std::vector<uint64_t> Buffer::block_bytes() const {
  std::vector<uint64_t> all;
  for (const Block& block : blocks_) all.push_back(block.bytes());
  return all;
}

const char* Buffer::first_byte() const {
  for (const Block& block : blocks_) {
    if (block.bytes() > 0) return block.start();
  }
  return nullptr;
}

// Has the kernel read the first and last byte. That needs no GPU library, and returns an error where a load would
// crash.
bool Buffer::is_host_memory() const {
  const auto last =
      std::find_if(blocks_.rbegin(), blocks_.rend(), [](const Block& block) { return block.bytes() > 0; });
  if (last == blocks_.rend()) return true;
  char bytes[2];
  const iovec into{bytes, sizeof bytes};
  const iovec ends[] = {{const_cast<char*>(first_byte()), 1},
                        {last->start() + (last->count - 1) * last->layout.extent + last->layout.span - 1, 1}};
  return process_vm_readv(getpid(), &into, 1, ends, 2, 0) == sizeof bytes;
}

char* Buffer::contiguous() const {
  char *start = nullptr, *end = nullptr;
  for (const Block& block : blocks_) {
    if (block.bytes() == 0) continue;
    if (!block.is_run() || (start && block.start() != end)) return nullptr;
    if (!start) start = block.start();
    end = block.start() + block.bytes();
  }
  return start;
}

void Buffer::copy(char* packed, bool packing) const {
  for (const Block& block : blocks_) {
    if (block.bytes() == 0) continue;
    const Layout& layout = block.layout;
    const bool run = block.is_run();
    const MPI_Count step = run ? block.count : std::max<MPI_Count>(kPackBytes / layout.size, 1);
    for (MPI_Count done = 0; done < block.count; done += step) {
      const MPI_Count count = std::min(step, block.count - done), bytes = count * layout.size;
      char* const origin = block.origin + done * layout.extent;
      int position = 0;
      if (run) {
        packing ? memcpy(packed, block.start(), bytes) : memcpy(block.start(), packed, bytes);
      } else if (bytes > INT_MAX || origin == MPI_BOTTOM) {
        convert(origin, count, layout.type, packed, bytes, packing);
      } else if (packing) {
        PMPI_Pack(origin, count, layout.type, packed, bytes, &position, MPI_COMM_SELF);
      } else {
        PMPI_Unpack(packed, bytes, &position, origin, count, layout.type, MPI_COMM_SELF);
      }
      packed += bytes;
    }
  }
}

void Buffer::keep_types() {
  if (!kept_types_.empty()) return;
  MPI_Datatype given = MPI_DATATYPE_NULL;
  for (Block& block : blocks_) {
    if (block.bytes() == 0 || block.is_run()) continue;
    if (std::exchange(given, block.layout.type) != block.layout.type) kept_types_.emplace_back(given);
    block.layout.type = kept_types_.back();
  }
}

}  // namespace shim
