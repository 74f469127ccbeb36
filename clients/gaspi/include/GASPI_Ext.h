// GPI-2 keeps its extensions in a header of this name.
#include "GASPI.h"
