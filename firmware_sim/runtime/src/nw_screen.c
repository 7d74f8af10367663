/* Screening inertial units. See nw_screen.h. MIT licence. */
#include "nw_core.h"

static void read_fields(nw_reader *reader, nw_value file, nw_model *model)
{
    nw_read_lssvm(reader, file, 0, &model->as.screen);
}

nw_status nw_open_screen(nw_model *model, const void *file, size_t size)
{
    return nw_open_kind(model, &nw_screen_driver, file, size);
}

/* The model's inputs are `values`, followed by `*last_input` unless that is NULL. */
static nw_status predict_error(const nw_model *model, const float *values, size_t count,
                               const float *last_input, float *error_m)
{
    float inputs[NW_MAX_WIDTH], components[NW_MAX_WIDTH];
    if (model->kind != NW_SCREEN)
        return NW_WRONG_KIND;
    const nw_lssvm *svm = &model->as.screen;
    if (count + (last_input != NULL) != svm->input_count || !nw_is_finite_array(values, count))
        return NW_BAD_INPUT;
    for (size_t i = 0; i < svm->input_count; i++)
        inputs[i] = i < count ? values[i] : *last_input;
    return nw_store_output(nw_evaluate_lssvm(svm, inputs, components), error_m);
}

nw_status nw_screen(const nw_model *model, const float errors[NW_SOURCES], float *north_m, float *east_m)
{
    const float north = 1.0f, east = -1.0f;
    nw_status status = predict_error(model, errors, NW_SOURCES, &north, north_m);
    if (status == NW_OK)
        status = predict_error(model, errors, NW_SOURCES, &east, east_m);
    if (status != NW_OK)
        *north_m = *east_m = UNKNOWN;
    return status;
}

/* ---- The driver. A step is the model's inputs. Steps are independent, so the state is the model. ---- */

static nw_status start_from_row(void *state, const nw_model *model, const float *row, size_t width)
{
    (void)row;
    *(const nw_model **)state = model;
    return width ? NW_BAD_INPUT : NW_OK;
}

static nw_status process_row(void *state, const float *row, size_t width, float *outputs)
{
    return predict_error(*(const nw_model **)state, row, width, NULL, outputs);
}

static nw_status run_self_test(const nw_model *model)
{
    const nw_model *state;
    float row[NW_MAX_WIDTH];
    return nw_run_tests(model, &state, row, ARRAY_LENGTH(row));
}

const nw_driver nw_screen_driver = {"screen",       NW_SCREEN,   1,    read_fields,
                                    start_from_row, process_row, NULL, run_self_test};
