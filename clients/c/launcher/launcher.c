// Reads the rank, size, job and rendezvous from the launcher's environment variables.
#include "launcher.h"

#include <ctype.h>
#include <stdio.h>
#include <unistd.h>

#include "../errors.h"
#include "hydra.h"

typedef struct {
  const char *name, *rank;
  const char* size[2];  // The first that is set.
  const char* job[3];   // Together they tell one run from another.
  const char* needs;
} launcher;

// Innermost first: launchers nest, and an outer one's variables leak in.
static const launcher LAUNCHERS[] = {
    {"torchrun", "RANK", {"WORLD_SIZE"}, {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}, NULL},
    // Open MPI 4's namespace has only 16 bits that differ between runs, so the random key of its mpirun is added.
    {"openmpi",
     "OMPI_COMM_WORLD_RANK",
     {"OMPI_COMM_WORLD_SIZE"},
     {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
     NULL},
    {"pmi", "PMI_RANK", {"PMI_SIZE"}, {"PMI_JOBID", "PMI_KVSNAME"}, NULL},
    // A batch script sees a rank and a size too, but is one process.
    {"slurm",
     "SLURM_PROCID",
     {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"},
     {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
     "SLURM_STEP_ID"},
};
static const launcher *const TORCHRUN = &LAUNCHERS[0], *const PMI = &LAUNCHERS[2];
static const launcher* const LAUNCHERS_END = LAUNCHERS + sizeof LAUNCHERS / sizeof *LAUNCHERS;

typedef struct {
  const char* text;
  int length;  // 0 if it is unset or blank.
} value;

static _Thread_local const char* const* own_environment;

void ofr_use_environment(const char* const* environment) { own_environment = environment; }

static const char* variable(const char* name) {
  if (!own_environment) return getenv(name);
  const size_t length = strlen(name);
  for (const char* const* entry = own_environment; *entry; entry++) {
    if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return NULL;
}

static value value_of(const char* name) {
  const char* text = name ? variable(name) : NULL;
  if (!text) return (value){"", 0};
  while (isspace((unsigned char)*text)) text++;
  int length = strlen(text);
  while (length > 0 && isspace((unsigned char)text[length - 1])) length--;
  return (value){text, length};
}

static bool is_set(const char* name) { return value_of(name).length > 0; }

static value text_of(const char* text) { return (value){text, strlen(text)}; }

static bool equal(value a, value b) { return a.length == b.length && memcmp(a.text, b.text, a.length) == 0; }

static value size_of(const launcher* it) { return value_of(it->size[is_set(it->size[0]) ? 0 : 1]); }

static bool gives_rank(const launcher* it) {
  return is_set(it->rank) && size_of(it).length > 0 && (!it->needs || is_set(it->needs));
}

static const launcher* find_launcher(void) {
  for (const launcher* it = LAUNCHERS; it < LAUNCHERS_END; it++) {
    if (gives_rank(it)) return it;
  }
  return NULL;
}

bool ofr_is_launched(void) { return find_launcher() != NULL; }

static offramp_code read_number(const char* name, int32_t* number) {
  if (!number) return OFFRAMP_OK;
  const value found = value_of(name);
  if ((int)strspn(found.text, "0123456789") != found.length) {
    return ofr_invalid("%s is \"%s\", and must be a whole number", name, variable(name));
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

static void append(const launcher* it, value part, char* job, size_t room) {
  const size_t used = strlen(job);
  if (part.length == 0) return;
  snprintf(job + used, room - used, "%s%c%.*s", used ? "" : it->name, used ? '.' : ':', part.length, part.text);
}

// Runs with torchrun's default id differ only in the address of their store. The port is in the job already, but
// another machine may use the same port, so add the store's host.
static void append_store_host(const char* rendezvous, char* job, size_t room) {
  const value master = value_of("MASTER_ADDR");
  if (!equal(value_of("TORCHELASTIC_RUN_ID"), text_of("none"))) return;
  if (master.length > 0 && equal(master, text_of(rendezvous))) return;
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  append(TORCHRUN, equal(value_of("GROUP_WORLD_SIZE"), text_of("1")) ? text_of(host) : master, job, room);
}

offramp_code ofr_read_job(const char* rendezvous, char* job, size_t room) {
  const launcher* innermost = NULL;
  bool hidden = false;
  *job = '\0';
  // A wrapper script may copy its launcher's rank and size, but set no run id. The job then comes from an outer
  // launcher with the same size.
  for (const launcher* it = LAUNCHERS; it < LAUNCHERS_END; it++) {
    // With -pmi-port, Hydra gives no rank or size.
    if (!gives_rank(it) && !(it == PMI && is_set("PMI_PORT") && is_set("PMI_ID"))) continue;
    if (!innermost) innermost = it;
    const value size = size_of(it);
    if (size.length > 0 && !equal(size, size_of(innermost))) continue;
    char own[4 * MAX_TEXT_BYTES] = "", run[MAX_TEXT_BYTES];
    for (size_t at = 0; at < sizeof it->job / sizeof *it->job; at++) append(it, value_of(it->job[at]), own, sizeof own);
    if (it == TORCHRUN) append_store_host(rendezvous, own, sizeof own);
    if (it == PMI && (is_set("PMI_FD") || is_set("PMI_PORT"))) {
      hidden = !ofr_read_hydra_run(run, sizeof run) && is_set("MPI_LOCALNRANKS") && !equal(size, text_of("1"));
      append(it, text_of(run), own, sizeof own);
    }
    const bool names_run = it == TORCHRUN ? is_set(it->job[0]) : *own != '\0';
    if (names_run || it == innermost) snprintf(job, room, "%s", own);
    if (names_run) return OFFRAMP_OK;
  }
  if (!hidden) return OFFRAMP_OK;
  return ofr_invalid(
      "cannot tell this run of mpiexec from others, as hydra_pmi_proxy is not among this process's ancestors; "
      "pass job, or set PMI_JOBID to a value that only this run has");
}

// Reads the first node of a Slurm host list: "r[1-2]n[08-11],m5" gives r1n08.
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
