/* The types that every kind of model shares. Programs include navwatch.h, not this. MIT licence. */
#ifndef NW_TYPES_H
#define NW_TYPES_H

#include <stddef.h>
#include <stdint.h>

#define NW_HORIZON_S 3600.0f /* the maximum value of a countdown */

typedef enum {
    NW_OK,
    NW_DAMAGED,          /* not a model file, truncated, or corrupt */
    NW_MISALIGNED,       /* the file does not start on a multiple of 4 bytes */
    NW_UNSUPPORTED,      /* intact, but of another format, or a field is missing or out of range */
    NW_WRONG_KIND,       /* the model is not open, or is not of the kind that this function takes */
    NW_BAD_INPUT,        /* an argument is not finite, or is out of range */
    NW_OUTSIDE_ENVELOPE, /* the model was not trained for this: treat the error as unbounded */
    NW_SELF_TEST_FAILED  /* this build does not reproduce the host's outputs */
} nw_status;

typedef enum { NW_CLOSED, NW_DRIFT, NW_SCREEN, NW_GDOP, NW_COAST } nw_kind;

typedef struct nw_model nw_model;

/* ---- Private. ---- */

typedef struct {
    float x, y;
} nw_xy;

/* An LSSVM on the principal components of its inputs. The arrays point into the model file. */
typedef struct {
    const float *mean, *projection, *vectors, *weights;
    size_t input_count, component_count, vector_count, degree;
    int is_diagonal;
    float scale, bias;
} nw_lssvm;

#endif
