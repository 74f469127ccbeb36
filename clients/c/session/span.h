// A message's text, bytes or counts, left where they are.
#pragma once

#include <pb.h>

typedef struct {
  const void* data;
  size_t size;  // In bytes, or in counts.
} span;
