#pragma once

#include <stdbool.h>
#include <stddef.h>

// False if no proxy can be seen. `run` is empty then, or if the proxy has other arguments than MPICH's.
bool ofr_read_hydra_run(char* run, size_t room);
