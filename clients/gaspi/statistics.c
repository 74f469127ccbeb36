// The statistics of the profiling interface.
#include <limits.h>
#include <sys/param.h>

#include "internal.h"

static const struct {
  char *name, *description;
} ABOUT[COUNTERS] = {
    [WRITES] = {"writes", "Writes posted, counting each element of a list"},
    [WRITTEN_BYTES] = {"written_bytes", "Bytes in the writes posted"},
    [READS] = {"reads", "Reads posted, counting each element of a list"},
    [READ_BYTES] = {"read_bytes", "Bytes in the reads posted"},
    [NOTIFICATIONS] = {"notifications", "Notifications posted, alone or with data"},
};
static atomic_ulong counts[COUNTERS];
static atomic_uint verbosity;

void ofg_count(ofg_counter counter, uint64_t amount) {
  if (verbosity > 0) counts[counter] += amount;
}

PROCEDURE(statistic_verbosity_level)(gaspi_number_t level) {
  verbosity = level;
  return GASPI_SUCCESS;
}

PROCEDURE(statistic_counter_max)(gaspi_statistic_counter_t* most) { RETURN_VALUE(most, COUNTERS); }

PROCEDURE(statistic_counter_info)
(gaspi_statistic_counter_t counter, gaspi_statistic_argument_t* argument, gaspi_string_t* name,
 gaspi_string_t* description, gaspi_number_t* level) {
  REQUIRE(counter < COUNTERS, GASPI_ERR_INV_NUM);
  REQUIRE(argument && name && description, GASPI_ERR_NULLPTR);
  *argument = GASPI_STATISTIC_ARGUMENT_NONE;
  *name = ABOUT[counter].name;
  *description = ABOUT[counter].description;
  RETURN_VALUE(level, 1);
}

PROCEDURE(statistic_counter_get_long)
(gaspi_statistic_counter_t counter, UNUSED gaspi_number_t argument, unsigned long* value) {
  REQUIRE(counter < COUNTERS, GASPI_ERR_INV_NUM);
  RETURN_VALUE(value, counts[counter]);
}

PROCEDURE(statistic_counter_get)(gaspi_statistic_counter_t counter, gaspi_number_t argument, gaspi_number_t* value) {
  unsigned long count;
  TRY(pgaspi_statistic_counter_get_long(counter, argument, &count));
  RETURN_VALUE(value, MIN(count, UINT_MAX));
}

PROCEDURE(statistic_counter_reset)(gaspi_statistic_counter_t counter) {
  REQUIRE(counter < COUNTERS, GASPI_ERR_INV_NUM);
  counts[counter] = 0;
  return GASPI_SUCCESS;
}

// The standard has it do nothing, so that a tracer can replace it.
PROCEDURE(pcontrol)(UNUSED gaspi_pointer_t argument) { return GASPI_SUCCESS; }
