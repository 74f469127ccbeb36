// A view of a message's text, bytes or counts, which avoids copying them.
#pragma once

#include <pb.h>

typedef struct {
  const void* data;
  size_t size;  // In bytes, or in counts.
} span;
