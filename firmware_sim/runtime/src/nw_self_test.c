/* Running a model file's test vectors. MIT licence. */
#include "nw_core.h"

#define TOLERANCE 1e-3f
#define NAN_SENTINEL 1e38f /* and any larger number, since a model file holds only finite ones */

OPTIMIZE_SIZE nw_value nw_find_tests(const nw_model *model, nw_reader *reader)
{
    reader->end = model->end;
    reader->status = NW_OK;
    return nw_find_value(reader, model->file, "tests");
}

OPTIMIZE_SIZE NOINLINE int nw_is_within_tolerance(float output, float expected, float floor)
{
    if (expected >= NAN_SENTINEL)
        return !is_finite(output);
    return abs_float(output - expected) <= TOLERANCE * max_float(abs_float(expected), floor);
}

typedef struct {
    const float *inputs, *expected, *floors;
    size_t step_count, width, output_count;
    float limit_m;
} test_vectors;

/* Reads the vectors and starts their run. It is not inlined, so that its stack is free during the steps. */
OPTIMIZE_SIZE NOINLINE static int start_tests(const nw_model *model, void *state, test_vectors *vectors)
{
    const nw_driver *driver = model->driver;
    nw_reader reader;
    nw_value tests = nw_find_tests(model, &reader);
    size_t start_width = 0;
    vectors->step_count = vectors->width = 0;
    if (!tests)
        return 1;
    vectors->output_count = driver->output_count + (driver->compute_countdown != NULL);
    vectors->inputs = nw_read_array(&reader, tests, "inputs", &vectors->step_count, &vectors->width);
    vectors->expected =
        nw_read_array(&reader, tests, "outputs", &vectors->step_count, &vectors->output_count);
    const float *start_row = nw_find_value(&reader, tests, "start")
                                 ? nw_read_array(&reader, tests, "start", NULL, &start_width)
                                 : NULL;
    vectors->floors = nw_find_value(&reader, tests, "floors")
                          ? nw_read_vector(&reader, tests, "floors", vectors->output_count)
                          : NULL;
    if (driver->compute_countdown)
        vectors->limit_m = nw_read_float(&reader, tests, "limit_m");
    return reader.status == NW_OK && driver->start_run(state, model, start_row, start_width) == NW_OK;
}

OPTIMIZE_SIZE nw_status nw_run_tests(const nw_model *model, void *state, float *row, size_t row_capacity)
{
    const nw_driver *driver = model->driver;
    test_vectors vectors;
    if (!driver)
        return NW_UNSUPPORTED;
    if (!start_tests(model, state, &vectors) || vectors.width > row_capacity)
        return NW_SELF_TEST_FAILED;
    for (; vectors.step_count > model->obsolete_test_count; vectors.step_count--) {
        float outputs[NW_MAX_OUTPUT_COUNT + 1];
        for (size_t i = 0; i < vectors.width; i++, vectors.inputs++)
            row[i] = *vectors.inputs >= NAN_SENTINEL ? UNKNOWN : *vectors.inputs;
        nw_fill_array(outputs, vectors.output_count, UNKNOWN);
        driver->process_step(state, row, vectors.width, outputs);
        if (driver->compute_countdown)
            driver->compute_countdown(state, vectors.limit_m, &outputs[driver->output_count]);
        for (size_t i = 0; i < vectors.output_count; i++)
            if (!nw_is_within_tolerance(outputs[i], *vectors.expected++,
                                        vectors.floors ? vectors.floors[i] : 0.0f) &&
                !(model->obsolete_outputs >> i & 1))
                return NW_SELF_TEST_FAILED;
    }
    return NW_OK;
}

nw_status nw_self_test(const nw_model *model)
{
    if (model->kind == NW_CLOSED)
        return NW_WRONG_KIND;
    return model->driver ? model->driver->run_self_test(model) : NW_UNSUPPORTED;
}
