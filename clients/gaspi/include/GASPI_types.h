// GPI-2 keeps its types in a header of this name.
#include "GASPI.h"
