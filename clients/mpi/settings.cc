// The OFFRAMP_MPI_ variables.
#include <algorithm>
#include <cctype>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <random>

#include "shim.h"

namespace shim {
namespace {

// MPI_Init ends with a barrier, so ranks leave it within moments of each other.
constexpr int64_t kInitTimeoutSeconds = 15;
// With a site's module the user did not ask for the shim, so it must not end a job that is only slow, as under
// valgrind.
constexpr int64_t kSiteInitTimeoutSeconds = 300;

// Returns the value in lower case, without white space.
std::string variable(const char* name) {
  std::string text;
  for (const char* at = getenv(name); at && *at; at++) {
    if (!isspace(static_cast<unsigned char>(*at))) text += tolower(static_cast<unsigned char>(*at));
  }
  return text;
}

bool is_among(const std::string& text, std::initializer_list<std::string> words) {
  return std::find(words.begin(), words.end(), text) != words.end();
}

std::optional<bool> read_switch(const char* name) {
  const std::string text = variable(name);
  if (is_among(text, {"1", "true", "yes", "on"})) return true;
  if (is_among(text, {"0", "false", "no", "off"})) return false;
  if (!text.empty()) fprintf(stderr, "offramp: ignoring %s, which must be 0 or 1\n", name);
  return std::nullopt;
}

void read_switch(const char* name, bool& value) { value = read_switch(name).value_or(value); }

std::optional<Mode> read_mode(const char* name) {
  const std::string text = variable(name);
  if (text == "never") return Mode::kMpi;
  if (text == "auto") return Mode::kMeasured;
  if (text == "always") return Mode::kDpu;
  if (!text.empty()) fprintf(stderr, "offramp: ignoring %s, which must be auto, always or never\n", name);
  return std::nullopt;
}

std::optional<int64_t> read_size(const char* name) {
  const std::string text = variable(name);
  if (text.empty()) return std::nullopt;
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  int shift = 0;
  for (const std::string unit : {"", "k", "m", "g"}) {
    if (digits > 0 && is_among(text.substr(digits), {unit, unit + "b", unit + "ib"})) {
      return std::min<long long>(strtoll(text.c_str(), nullptr, 10), INT64_MAX >> shift) << shift;
    }
    shift += 10;
  }
  fprintf(stderr, "offramp: ignoring %s, which must be a whole number of bytes, such as 65536, 64K or 1M\n", name);
  return std::nullopt;
}

void read_modes(Settings& read) {
  const auto mode = read_mode("OFFRAMP_MPI_OFFLOAD");
  const auto min_bytes = read_size("OFFRAMP_MPI_MIN_BYTES");
  const auto blocking = read_switch("OFFRAMP_MPI_BLOCKING"), floats = read_switch("OFFRAMP_MPI_FLOATS");
  read.never = mode == Mode::kMpi;
  read.min_bytes = min_bytes.value_or(read.min_bytes);
  if (mode && !read.never) read.blocking = read.nonblocking = *mode;
  // Setting a size, or asking for blocking calls, turns measurement off.
  if (!mode && (min_bytes || blocking == true)) read.blocking = Mode::kMpi, read.nonblocking = Mode::kDpu;
  if (blocking) read.blocking = *blocking ? Mode::kDpu : Mode::kMpi;
  read.blocking_floats = read.blocking == Mode::kDpu && floats != false;
  read.nonblocking_floats = floats.value_or(read.nonblocking == Mode::kDpu);
}

}  // namespace

Settings read_settings() {
  Settings read;
  read_modes(read);
  read_switch("OFFRAMP_MPI_ALLTOALLV", read.alltoallv);
  read_switch("OFFRAMP_MPI_TCP", read.tcp);
  read_switch("OFFRAMP_MPI_INDIRECT", read.indirect);
  read_switch("OFFRAMP_MPI_PERSISTENT", read.persistent);
  read_switch("OFFRAMP_MPI_REPORT", read.report);
  read.quiet = is_site_wide && !read.report;
  std::random_device random;
  snprintf(read.job, sizeof read.job, "mpi-%08x%08x", random(), random());
  return read;
}

int64_t read_init_timeout() {
  const std::string text = variable("OFFRAMP_MPI_INIT_TIMEOUT");
  const bool is_number = text.size() <= 9 && text.find_first_not_of("0123456789") == text.npos;
  if (is_number && atoi(text.c_str()) > 0) return atoi(text.c_str());
  if (!text.empty()) {
    fprintf(stderr,
            "offramp: ignoring OFFRAMP_MPI_INIT_TIMEOUT, which must be a whole number of seconds, such as 60\n");
  }
  return is_site_wide ? kSiteInitTimeoutSeconds : kInitTimeoutSeconds;
}

}  // namespace shim
