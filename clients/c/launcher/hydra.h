#pragma once

#include <stdbool.h>
#include <stddef.h>

// Returns false if no ancestor is Hydra's proxy. `run` is then empty, as it is if the proxy's arguments are not
// MPICH's.
bool ofr_read_hydra_run(char* run, size_t room);
