// Making groups, and ending them.
#pragma once

#include "handles.h"

void ofr_leave(offramp_group* group);
