// The lines of OFFRAMP_MPI_REPORT on point-to-point calls.
#include <cstdio>

#include "recorder.h"

namespace shim::profile {
namespace {

// In powers of 1000, with two digits at least.
std::string decimal_size(uint64_t bytes) {
  const char* const units[] = {"bytes", "kB", "MB", "GB", "TB"};
  size_t unit = 0;
  uint64_t scale = 1;
  while (unit + 1 < std::size(units) && bytes / scale >= 10'000) unit++, scale *= 1000;
  return std::to_string((bytes + scale / 2) / scale) + " " + units[unit];
}

}  // namespace

void print_transfers(const Recorder& recorder) {
  uint64_t calls[kFunctions] = {}, bytes[kFunctions] = {};
  for (const Row& row : recorder.rows.all) {
    const Function& function = functions[row.key.function];
    if (!function.is_transfer() || (function.form == Form::kPersistent && !row.key.starts)) continue;
    // A large-count form counts with the plain one.
    int id = 0;
    while (functions[id].name != function.name) id++;
    calls[id] += row.calls, bytes[id] += row.bytes;
  }
  std::string lines;
  for (int id = 0; id < kFunctions; id++) {
    // Empty messages only synchronise.
    if (!bytes[id]) continue;
    const Function& function = functions[id];
    lines += std::string("offramp:   ") + (function.shape.role == Role::kReceive ? "up to " : "") +
             decimal_size(bytes[id]) + " went by " + function.name + ", in " + std::to_string(calls[id]) +
             (function.form == Form::kPersistent ? " start" : " call") + (calls[id] == 1 ? "\n" : "s\n");
  }
  if (!lines.empty()) fprintf(stderr, "offramp: point-to-point calls are not offloaded\n%s", lines.c_str());
}

}  // namespace shim::profile
