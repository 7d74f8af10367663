/* The firmware's driver of the `coast` kind. The runtime's own takes only the rows of its test vectors. */
#ifndef COAST_DRIVER_H
#define COAST_DRIVER_H

#include "nw_coast_internal.h"

typedef struct {
    nw_coast coast; /* first, so that the runtime's adapters accept this struct */
    nw_signal signals[NW_MAX_SIGNALS];
    nw_coast storage; /* stands for the memory that survives a reset */
} coast_run;

/* Its state is a coast_run. It neither opens a model nor tests one. */
extern const nw_driver coast_driver;

#endif
