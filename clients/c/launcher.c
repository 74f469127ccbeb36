// What a process can learn of itself from the program that started it. It must agree with ../typescript/launcher.ts.
#include <ctype.h>
#include <stdio.h>

#include "internal.h"

typedef struct {
  const char *name, *rank;
  const char* size[2];  // The first that is set.
  const char* job[3];   // Together they tell one run from another.
  const char* needs;
} launcher;

// Innermost first: launchers nest, and an outer one's variables leak in. Every field comes from one of them.
static const launcher LAUNCHERS[] = {
    {"torchrun", "RANK", {"WORLD_SIZE"}, {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}, NULL},
    {"openmpi", "OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE"}, {"PMIX_NAMESPACE"}, NULL},
    {"pmi", "PMI_RANK", {"PMI_SIZE"}, {"PMI_JOBID", "PMI_KVSNAME"}, NULL},
    // A batch script sees a rank and a size too, but is one process.
    {"slurm",
     "SLURM_PROCID",
     {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"},
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
     "SLURM_STEP_ID"},
};

typedef struct {
  const char* text;
  int length;  // 0 if it is unset or blank.
} value;

static value value_of(const char* name) {
  const char* text = name ? getenv(name) : NULL;
  if (!text) return (value){"", 0};
  while (isspace((unsigned char)*text)) text++;
  int length = strlen(text);
  while (length > 0 && isspace((unsigned char)text[length - 1])) length--;
  return (value){text, length};
}

static bool is_set(const char* name) { return value_of(name).length > 0; }

static const launcher* find_launcher(void) {
  for (const launcher* it = LAUNCHERS; it < LAUNCHERS + sizeof LAUNCHERS / sizeof *it; it++) {
    if (is_set(it->rank) && (is_set(it->size[0]) || is_set(it->size[1])) && (!it->needs || is_set(it->needs)))
      return it;
  }
  return NULL;
}

static offramp_code read_number(const char* name, int32_t* number) {
  const value found = value_of(name);
  if ((int)strspn(found.text, "0123456789") != found.length) {
    return ofr_invalid("%s is \"%s\", and must be a whole number", name, getenv(name));
  }
  const unsigned long long read = strtoull(found.text, NULL, 10);
  if (read > INT32_MAX) return ofr_invalid("%s is %s, and a group has %d ranks at most", name, found.text, MAX_RANKS);
  *number = read;
  return OFFRAMP_OK;
}

offramp_code ofr_read_rank(int32_t* rank, int32_t* size) {
  const launcher* found = find_launcher();
  if (!found) return ofr_invalid("pass rank and size, or start this program with torchrun, mpirun, mpiexec or srun");
  const offramp_code code = read_number(found->rank, rank);
  return code ? code : read_number(found->size[is_set(found->size[0]) ? 0 : 1], size);
}

void ofr_read_job(char* job, size_t room) {
  const launcher* found = find_launcher();
  *job = '\0';
  for (size_t at = 0; found && at < sizeof found->job / sizeof *found->job; at++) {
    const value part = value_of(found->job[at]);
    const size_t used = strlen(job);
    if (part.length == 0) continue;
    snprintf(job + used, room - used, "%s%c%.*s", used ? "" : found->name, used ? '.' : ':', part.length, part.text);
  }
}

// Of a Slurm host list: "r[1-2]n[08-11],m5" starts with r1n08.
static void read_first_node(const char* list, char* node, size_t room) {
  size_t used = 0;
  bool bracketed = false, skipping = false;
  for (list += strspn(list, ", \t"); *list && used + 1 < room; list++) {
    if (*list == '[' || *list == ']')
      bracketed = *list == '[', skipping = false;
    else if (bracketed && !isdigit((unsigned char)*list))
      skipping = true;
    else if (*list == ',' || isspace((unsigned char)*list))
      break;
    else if (!skipping)
      node[used++] = *list;
  }
  node[used] = '\0';
}

void ofr_read_rendezvous(char* rendezvous, size_t room) {
  const value named = value_of(is_set("OFFRAMP_RENDEZVOUS") ? "OFFRAMP_RENDEZVOUS" : "MASTER_ADDR");
  snprintf(rendezvous, room, "%.*s", named.length, named.text);
  if (named.length == 0 && is_set("SLURM_STEP_ID"))
    read_first_node(value_of("SLURM_STEP_NODELIST").text, rendezvous, room);
}
