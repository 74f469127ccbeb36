// The configuration, and its getters.
#include <sys/param.h>

#include "groups.h"

#define MAX_BYTES (1ul << 30)

atomic_bool ofg_running;
offramp_client* ofg_client;
offramp_group* ofg_world;
gaspi_config_t ofg_config = {
    .group_max = 32,
    .segment_max = OFFRAMP_MAX_SEGMENTS,
    .queue_num = 8,
    .queue_size_max = OFFRAMP_QUEUE_ENTRIES,
    .transfer_size_max = MAX_BYTES,
    .notification_num = OFFRAMP_NOTIFICATIONS,
    .passive_queue_size_max = OFFRAMP_QUEUE_ENTRIES,
    .passive_transfer_size_max = 1 << 20,
    .allreduce_buf_size = 12288,
    .allreduce_elem_max = 255,
    .network = GASPI_ETHERNET,
    .build_infrastructure = GASPI_TOPOLOGY_STATIC,
    .rw_list_elem_max = OFFRAMP_MAX_PIECES,
};

PROCEDURE(config_get)(gaspi_config_t* config) { RETURN_VALUE(config, ofg_config); }

PROCEDURE(config_set)(gaspi_config_t config) {
  REQUIRE(!ofg_running, GASPI_ERR_INITED);
#define LIMIT(field, most)                     \
  REQUIRE(config.field > 0, GASPI_ERR_CONFIG); \
  config.field = MIN(config.field, most)
  LIMIT(group_max, MAX_GROUPS);
  LIMIT(segment_max, OFFRAMP_MAX_SEGMENTS);
  LIMIT(queue_num, OFFRAMP_QUEUES);
  LIMIT(queue_size_max, OFFRAMP_QUEUE_ENTRIES);
  LIMIT(transfer_size_max, 1ul << 40);
  LIMIT(notification_num, OFFRAMP_NOTIFICATIONS);
  LIMIT(passive_queue_size_max, OFFRAMP_QUEUE_ENTRIES);
  LIMIT(passive_transfer_size_max, MAX_BYTES);
  LIMIT(allreduce_buf_size, MAX_BYTES);
  LIMIT(allreduce_elem_max, MAX_BYTES / sizeof(double));
  // The standard does not have this field, so a program may leave it 0.
  if (!config.rw_list_elem_max) config.rw_list_elem_max = OFFRAMP_MAX_PIECES;
  LIMIT(rw_list_elem_max, OFFRAMP_MAX_PIECES);
  ofg_config = config;
  return GASPI_SUCCESS;
}

#define GETTER(field, type) \
  PROCEDURE(field)(type * value) { RETURN_VALUE(value, ofg_config.field); }
GETTER(group_max, gaspi_number_t)
GETTER(segment_max, gaspi_number_t)
GETTER(queue_size_max, gaspi_number_t)
GETTER(transfer_size_max, gaspi_size_t)
GETTER(notification_num, gaspi_number_t)
GETTER(passive_transfer_size_max, gaspi_size_t)
GETTER(allreduce_buf_size, gaspi_size_t)
GETTER(allreduce_elem_max, gaspi_number_t)
GETTER(build_infrastructure, gaspi_number_t)
GETTER(rw_list_elem_max, gaspi_number_t)

PROCEDURE(network_type)(gaspi_network_t* network) { RETURN_VALUE(network, ofg_config.network); }
PROCEDURE(queue_max)(gaspi_number_t* most) { RETURN_VALUE(most, OFFRAMP_QUEUES); }
PROCEDURE(atomic_max)(gaspi_atomic_value_t* most) { RETURN_VALUE(most, UINT64_MAX); }
PROCEDURE(transfer_size_min)(gaspi_size_t* least) { RETURN_VALUE(least, 0); }
PROCEDURE(passive_transfer_size_min)(gaspi_size_t* least) { RETURN_VALUE(least, 0); }
PROCEDURE(version)(float* version) { RETURN_VALUE(version, GASPI_MAJOR_VERSION + GASPI_MINOR_VERSION / 10.0f); }
