/* The `screen` kind: a calibrated inertial unit's error on a mission. Include navwatch.h. MIT licence. */
#ifndef NW_SCREEN_H
#define NW_SCREEN_H

#include "nw_types.h"

#define NW_SOURCES 39 /* error sources of a screened unit */

nw_status nw_open_screen(nw_model *model, const void *file, size_t size);

/* Computes a calibrated unit's position error at the end of the model's mission. `navwatch inspect` lists the
 * order and units of `errors`. */
nw_status nw_screen(const nw_model *model, const float errors[NW_SOURCES], float *north_m, float *east_m);

#endif
