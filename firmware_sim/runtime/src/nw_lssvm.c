/* A PCA followed by an LSSVM. MIT licence. */
#include "nw_core.h"

#define MAX_DEGREE 8

OPTIMIZE_SIZE void nw_read_lssvm(nw_reader *reader, nw_value map, size_t input_count, nw_lssvm *svm)
{
    nw_value section = nw_find_value(reader, map, "lssvm"), kernel = nw_find_value(reader, section, "kernel");
    svm->degree = svm->vector_count = svm->component_count = 0;
    if (!nw_is_text(reader, kernel, "gaussian") &&
        nw_require_condition(reader, nw_is_text(reader, kernel, "polynomial")))
        svm->degree = nw_read_uint(reader, section, "degree", 1, MAX_DEGREE);
    svm->scale = nw_read_float(reader, section, "scale");
    svm->bias = nw_read_float(reader, section, "bias");
    svm->vectors = nw_read_array(reader, section, "vectors", &svm->vector_count, &svm->component_count);
    svm->weights = nw_read_vector(reader, section, "weights", svm->vector_count);

    section = nw_find_value(reader, map, "pca");
    svm->input_count = input_count;
    svm->is_diagonal = nw_count_axes(reader, nw_find_value(reader, section, "projection")) == 1;
    svm->mean = nw_read_array(reader, section, "mean", NULL, &svm->input_count);
    svm->projection = nw_read_array(reader, section, "projection",
                                    svm->is_diagonal ? NULL : &svm->component_count, &svm->input_count);
    nw_require_condition(reader, svm->scale > 0.0f && svm->component_count <= NW_MAX_WIDTH &&
                                     svm->input_count <= NW_MAX_WIDTH &&
                                     (!svm->is_diagonal || svm->input_count == svm->component_count));
}

/* These two loops take most of the time, so they are unrolled. */
NOINLINE static float compute_dot_product(const float *a, const float *b, size_t count)
{
    float sum = 0.0f;
    for (; count >= 4; count -= 4, a += 4, b += 4) {
        sum = multiply_add(a[1], b[1], multiply_add(a[0], b[0], sum));
        sum = multiply_add(a[3], b[3], multiply_add(a[2], b[2], sum));
    }
    while (count--)
        sum = multiply_add(*a++, *b++, sum);
    return sum;
}

static inline float add_square(float x, float sum) { return multiply_add(x, x, sum); }

static inline float compute_squared_distance(const float *a, const float *b, size_t count)
{
    float sum = 0.0f;
    for (; count >= 4; count -= 4, a += 4, b += 4) {
        sum = add_square(a[1] - b[1], add_square(a[0] - b[0], sum));
        sum = add_square(a[3] - b[3], add_square(a[2] - b[2], sum));
    }
    while (count--)
        sum = add_square(*a++ - *b++, sum);
    return sum;
}

float nw_evaluate_lssvm(const nw_lssvm *svm, float *inputs, float *components)
{
    const size_t width = svm->component_count;
    for (size_t i = 0; i < svm->input_count; i++)
        inputs[i] -= svm->mean[i];
    for (size_t i = 0; i < width; i++)
        components[i] = svm->is_diagonal ? svm->projection[i] * inputs[i]
                                         : compute_dot_product(&svm->projection[i * svm->input_count], inputs,
                                                               svm->input_count);
    const float *vector = svm->vectors;
    float sum = 0.0f;
    if (svm->degree) {
        for (size_t i = 0; i < svm->vector_count; i++, vector += width) {
            float base = compute_dot_product(components, vector, width) / svm->scale + 1.0f,
                  term = svm->weights[i];
            for (size_t power = 0; power < svm->degree; power++)
                term *= base;
            sum += term;
        }
    } else {
        const float exponent_scale = -LOG2_E / svm->scale;
        for (size_t i = 0; i < svm->vector_count; i++, vector += width)
            sum += svm->weights[i] *
                   exp2_float(exponent_scale * compute_squared_distance(components, vector, width));
    }
    return sum + svm->bias;
}
