// Encodes and decodes Submit, Round and Complete: the frames of proto/offramp/internal/v1/frames.proto that the data
// plane handles itself. Decoded views point into the frame's bytes. A malformed frame throws ProtocolError.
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

// One rank's call, on its way to the engine.
struct Submit {
  // The buffer is in remote memory if `remote` is set. Otherwise its bytes travel in the frames.
  struct Operand {
    std::optional<Remote> remote;
    uint64_t length = 0;
    std::string_view data;
  };

  uint64_t ticket = 0, sequence = 0, rank = 0, timeout_ms = 0;
  // An encoded RankArguments, and the encoded signature inside it.
  std::string_view args, signature;
  bool refused = false, point_to_point = false, in_place = false;
  Operand input, output;

  static Submit Read(std::string_view body);
  // Sets `args`, and the fields that are decoded from it.
  void SetArguments(std::string_view encoded);
  // Encodes a send or a receive. `rest` holds the encoded fields that only those calls have.
  std::string Write(std::string_view group, std::string_view rest) const;
};

// The engine's answer to a Submit.
struct Complete {
  uint64_t ticket = 0, sender = 0, length = 0;
  // `error` is an encoded Failure.
  std::string_view error, output, algorithm;

  static Complete Read(std::string_view body);
};

// One step of the agreement round; see agreement.h.
struct Round {
  uint64_t sequence = 0, step = 0;
  std::string_view signature;
  bool mismatched = false, diagnosis = false, unreserved = false;
  std::vector<std::string_view> parts;

  static Round Read(std::string_view body);
  std::string Write(std::string_view group) const;
};

// `outcome` holds the remaining fields of the Complete, already encoded.
std::string WriteComplete(std::string_view group, uint32_t rank, uint64_t ticket, std::string_view output,
                          std::string_view outcome);

// Appends an encoded RankArguments to an encoded RankArgumentsList.
void AppendArguments(std::string& all_args, std::string_view args);

}  // namespace offramp::plane
