// Turns Offramp's errors into MPI error codes.
#include <cstdio>
#include <map>
#include <mutex>

#include "shim.h"

namespace shim {
namespace {

// MPI limits the number of error codes. Further messages get the error class, which is also a valid code.
constexpr size_t kMaxCodes = 100;

struct Codes {
  std::mutex mutex;
  int error_class = MPI_ERR_OTHER;
  std::map<std::string, int> by_message;

  Codes() {
    if (PMPI_Add_error_class(&error_class) != MPI_SUCCESS) return;
    PMPI_Add_error_string(error_class, "offramp: an offloaded collective failed");
  }

  int of(const std::string& message) {
    std::lock_guard lock(mutex);
    if (auto known = by_message.find(message); known != by_message.end()) return known->second;
    int code;
    if (by_message.size() == kMaxCodes || PMPI_Add_error_code(error_class, &code) != MPI_SUCCESS) return error_class;
    PMPI_Add_error_string(code, message.substr(0, MPI_MAX_ERROR_STRING - 1).c_str());
    return by_message[message] = code;
  }
};

}  // namespace

int raise_error(MPI_Comm comm, const Outcome& failure) {
  const std::string message = std::string("offramp: ") + offramp_code_name(failure.code) + ": " + failure.message;
  const int code = singleton<Codes>().of(message);
  MPI_Errhandler handler;
  if (PMPI_Comm_get_errhandler(comm, &handler) == MPI_SUCCESS) {
    // Not every MPI prints the string of a code as it aborts.
    if (handler == MPI_ERRORS_ARE_FATAL) fprintf(stderr, "%s\n", message.c_str());
    PMPI_Errhandler_free(&handler);
  }
  PMPI_Comm_call_errhandler(comm, code);
  return code;
}

}  // namespace shim
