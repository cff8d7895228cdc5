/* In the place of runtime/cpu.c: a CPU that has everything. */
#include "runtime/cpu.h"

#include "runtime/extensions.h"

fl_isa fl_best_isa(void) { return FL_AVX512; }

bool fl_has_vector_popcount(void) { return true; }
