/* Declarations shared by the files of the `gdop` kind. Private. MIT licence. */
#ifndef NW_GDOP_INTERNAL_H
#define NW_GDOP_INTERNAL_H

#include "nw_core.h"

enum {
    GDOP_INPUT_COUNT_WITHOUT_CN0 = 12,
    GDOP_INPUT_COUNT = 18,
    GDOP_MASK_BIN_COUNT = 88,
    GDOP_NEURON_GROUP_SIZE = 4
};
#define GDOP_EXCLUDED (-1.0f) /* the probability's sentinel for a satellite below the mask */

/* nw_gdop_use.c */
void nw_compute_usage_probabilities(nw_sky *sky, const nw_satellite *satellites, size_t count,
                                    float *probabilities);
void nw_update_histories(nw_sky *sky, const nw_satellite *satellites, size_t count, int has_fix);

#endif
