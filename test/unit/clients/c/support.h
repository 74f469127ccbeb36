// A rank of a scenario, which is named by the first argument and asserts for itself.
#include <assert.h>
#include <offramp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(expected, call)                                                                         \
  do {                                                                                                 \
    const offramp_code found = (call);                                                                 \
    if (found == (expected)) break;                                                                    \
    fprintf(stderr, "line %d: %s: %s\n", __LINE__, offramp_code_name(found), offramp_error_message()); \
    exit(1);                                                                                           \
  } while (0)
#define OK(call) EXPECT(OFFRAMP_OK, call)
#define SUM(...) ((offramp_call){.collective = OFFRAMP_ALLREDUCE, .type = OFFRAMP_I32, __VA_ARGS__})
#define SCENARIO(name) \
  if (argc > 1 && strcmp(argv[1], #name) == 0) name(), ran = true

static offramp_client* client;
static offramp_group* group;
static int rank, size;

static inline offramp_request* start(offramp_group* in, offramp_call call) {
  offramp_request* request;
  OK(offramp_start(in, &call, &request));
  return request;
}

static inline offramp_code finish(offramp_request* request) { return offramp_wait(request, OFFRAMP_FOREVER, NULL); }

static inline offramp_code run(offramp_group* in, offramp_call call) {
  offramp_request* request;
  const offramp_code code = offramp_start(in, &call, &request);
  return code ? code : finish(request);
}

static inline offramp_code barrier(void) { return run(group, (offramp_call){.collective = OFFRAMP_BARRIER}); }

static inline offramp_group* group_of(offramp_request* request) {
  offramp_result result;
  OK(offramp_wait(request, OFFRAMP_FOREVER, &result));
  return result.group;
}

static inline int32_t* allocate(size_t count) {
  void* memory;
  OK(offramp_allocate(client, count * sizeof(int32_t), &memory));
  return memory;
}

static inline void fill(int32_t* values, size_t count, int base) {
  for (size_t at = 0; at < count; at++) values[at] = base + at + rank;
}

static inline void check_sum(const int32_t* values, size_t count, int base) {
  for (size_t at = 0; at < count; at++) assert(values[at] == size * (base + (int)at) + size * (size - 1) / 2);
}

static inline long kib_of(const char* field) {
  char line[256];
  long kib = -1;
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) {
    if (strncmp(line, field, strlen(field)) == 0) kib = atol(line + strlen(field) + 1);
  }
  fclose(status);
  return kib;
}

static inline void sum_in_place(int32_t* values, size_t count, int base) {
  fill(values, count, base);
  OK(run(group, SUM(.buffer = values, .count = count)));
  check_sum(values, count, base);
}

static inline bool is_mapped_shared(const void* memory) {
  FILE* maps = fopen("/proc/self/maps", "r");
  unsigned long start, end;
  char modes[5];
  while (fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, modes) == 3 && end <= (uintptr_t)memory) continue;
  fclose(maps);
  return modes[3] == 's';
}

static inline bool is_direct(void) { return !offramp_why_not_direct(group); }

static inline void join(void) {
  offramp_request* request;
  setvbuf(stdout, NULL, _IONBF, 0);
  OK(offramp_connect(NULL, &client));
  OK(offramp_join(client, NULL, &request));
  group = group_of(request);
  rank = offramp_rank(group);
  size = offramp_size(group);
  if (is_direct() == !(getenv("OFFRAMP_DIRECT") || getenv("INDIRECT"))) return;
  fprintf(stderr, "its way is wrong: %s\n", is_direct() ? "direct" : offramp_why_not_direct(group));
  exit(1);
}
