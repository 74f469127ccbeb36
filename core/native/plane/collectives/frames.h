// The three frames of a collective that the data plane reads and writes itself, as
// proto/offramp/internal/v1/frames.proto defines them. What is read refers to the frame's own bytes. Malformed ones
// throw ProtocolError.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "../transports/link.h"

namespace offramp::plane {

struct Frame {
  enum Body { kOther = 0, kSubmit = 2, kComplete = 3, kRound = 4 };
  std::string_view group;
  Body kind = kOther;
  std::string_view body;

  static Frame Read(std::string_view bytes);
};

struct Submit {
  // A span if `remote` is set, and else it travels in frames.
  struct Operand {
    std::optional<Remote> remote;
    uint64_t length = 0;
    std::string_view data;
  };

  uint64_t ticket = 0, sequence = 0, rank = 0, timeout_ms = 0;
  // Encoded, as is the signature within it.
  std::string_view args, signature;
  bool refused = false, point_to_point = false, in_place = false;
  Operand input, output;

  static Submit Read(std::string_view body);
  // Also sets what follows from it.
  void SetArguments(std::string_view encoded);
  // Of a send or a receive. `rest` is the encoded fields that only those have.
  std::string Write(std::string_view group, std::string_view rest) const;
};

struct Complete {
  uint64_t ticket = 0, sender = 0, length = 0;
  // The first is an encoded Failure.
  std::string_view error, output, algorithm;

  static Complete Read(std::string_view body);
};

struct Round {
  uint64_t sequence = 0, step = 0;
  std::string_view signature;
  bool mismatched = false, diagnosis = false, unreserved = false;
  std::vector<std::string_view> parts;

  static Round Read(std::string_view body);
  std::string Write(std::string_view group) const;
};

// `outcome` is the encoded rest of the Complete.
std::string WriteComplete(std::string_view group, uint32_t rank, uint64_t ticket, std::string_view output,
                          std::string_view outcome);

// Adds an encoded RankArguments to encoded RankArgumentsList.
void AppendArguments(std::string& all_args, std::string_view args);

}  // namespace offramp::plane
