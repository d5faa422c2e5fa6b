/* Written by surrogate export. The FMI entry points, around the model in $header. */
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "$header"

#define MODEL(name) ${name}_##name
#define TOKEN "$token"
#define STEPS_IN_TIME $steps_in_time

/* All variables lie in one array. These are the places at which each kind begins. */
enum { $places };

/* For each value reference, its first place; and for each input, how many labels it has. */
static const size_t first[] = {$first};
static const int labels[] = {$labels};
static const double starts[] = {$starts};

/* An importer supplies the standard's header, which puts the model's name before each function's,
 * so that FMUs can be linked together. A shared library needs neither. */
#ifdef __has_include
#if !__has_include("fmi${version}Functions.h") && !defined NO_FMI_HEADER
#define NO_FMI_HEADER
#endif
#endif
#ifndef NO_FMI_HEADER
#ifndef FMI${version}_FUNCTION_PREFIX
#define FMI${version}_FUNCTION_PREFIX ${name}_
#endif
#include "fmi${version}Functions.h"
#define EXPORT
#elif defined _WIN32 || defined __CYGWIN__
#define EXPORT __declspec(dllexport)
#elif defined __GNUC__
#define EXPORT __attribute__((visibility("default")))
#else
#define EXPORT
#endif

#ifdef __GNUC__ /* the standard fixes the parameters, and most have no use here */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif

typedef struct {
    double values[at_END];
    bool is_current; /* are the outputs those of the inputs? */
#if STEPS_IN_TIME
    /* A step needs the signals at its end, which are set only after it. So the last step stays
     * pending, and is taken with whatever signals are set when the outputs are read. */
    MODEL(run) run;
    double pending;
#endif
    double work[$work]; /* no part of a saved state */
} State;

static const size_t state_size = offsetof(State, work);

/* The functions below return what went wrong, or a null pointer. */

static void reset(State *s)
{
    memset(s, 0, sizeof *s);
    memcpy(s->values, starts, at_OUTPUTS * sizeof *starts);
}

#if STEPS_IN_TIME
static MODEL(run) present(const State *s)
{
    const double *v = s->values;
    MODEL(run) run = s->run;
    if (s->pending > 0) {
        MODEL(step)(&run, s->pending, v + at_SIGNALS);
    } else {
        MODEL(start)(&run, v, v + at_SIGNALS, at_VELOCITY - at_INITIAL ? v + at_INITIAL : 0,
            at_OUTPUTS - at_VELOCITY ? v + at_VELOCITY : 0);
    }
    return run;
}
#endif

static const char *update(State *s)
{
    if (!s->is_current) {
#if STEPS_IN_TIME
        const MODEL(run) run = present(s);
        MODEL(outputs)(&run, s->values + at_OUTPUTS);
        if (!isfinite(s->values[at_OUTPUTS])) {
            return "The run diverged: the equations do not hold for its inputs, signals or length.";
        }
#else
        MODEL(predict_using)(s->values, s->values + at_OUTPUTS, s->work);
#endif
        s->values[at_OUTSIDE] = MODEL(outside)(s->values);
        s->is_current = true;
    }
    return 0;
}

static const char *advance(State *s, double time, double h)
{
    if (!(h >= 0 && h < HUGE_VAL)) {
        return "The step size is negative or not finite.";
    }
#if STEPS_IN_TIME
    if (h > 0) {
        s->run = present(s);
        s->pending = h;
        s->is_current = false;
    }
#endif
    s->values[at_TIME] = time + h;
    return 0;
}

/* Do all these value references exist, with that many values together, between these places? */
static const char *check(const unsigned *vr, size_t count, size_t values, size_t from, size_t to)
{
    for (size_t i = 0; i < count; ++i) {
        if (vr[i] >= sizeof first / sizeof *first - 1 || first[vr[i]] < from || first[vr[i]] >= to) {
            return "A value reference is unknown, or that of a variable which cannot be used so.";
        }
        values -= first[vr[i] + 1] - first[vr[i]];
    }
    return values ? "The number of values does not match the variables." : 0;
}

static const char *get(State *s, const unsigned *vr, size_t count, double *values, size_t total)
{
    const char *fault = check(vr, count, total, 0, at_END);
    for (size_t i = 0; i < count && !fault; ++i) {
        fault = first[vr[i] + 1] > at_OUTPUTS ? update(s) : 0;
        for (size_t at = first[vr[i]]; at < first[vr[i] + 1]; ++at) {
            *values++ = s->values[at];
        }
    }
    return fault;
}

static const char *set(State *s, const unsigned *vr, size_t count, const double *values, size_t total)
{
    const char *fault = check(vr, count, total, 0, at_OUTPUTS);
    for (size_t i = 0; i < count && !fault; ++i) {
        for (size_t at = first[vr[i]]; at < first[vr[i] + 1]; ++at) {
            const double value = *values++;
            const int known = at < sizeof labels / sizeof *labels ? labels[at] : 0;
            if (!isfinite(value) || (known && (value < 0 || value >= known || value != floor(value)))) {
                return "A value is NaN, infinite or an unknown category.";
            }
            s->is_current = s->is_current && s->values[at] == value;
            s->values[at] = value;
        }
    }
    return fault;
}

static const char *derivative(State *s, const unsigned *unknowns, size_t unknown_count,
    const unsigned *knowns, size_t known_count, const double *seed, size_t seeds, double *result,
    size_t results)
{
#if STEPS_IN_TIME
    return "This FMU provides no derivatives.";
#else
    double *dx = memset(s->work, 0, at_SIGNALS * sizeof *dx), *dy = dx + at_SIGNALS;
    const char *fault = check(unknowns, unknown_count, results, at_OUTPUTS, at_OUTSIDE);
    if (fault || (fault = check(knowns, known_count, seeds, 0, at_SIGNALS))) {
        return fault;
    }
    for (size_t i = 0; i < known_count; ++i) {
        dx[first[knowns[i]]] += seed[i];
    }
    MODEL(derivative_using)(s->values, dx, dy, dy + at_OUTSIDE - at_OUTPUTS);
    for (size_t i = 0; i < unknown_count; ++i) {
        for (size_t at = first[unknowns[i]]; at < first[unknowns[i] + 1]; ++at) {
            *result++ = dy[at - at_OUTPUTS];
        }
    }
    return 0;
#endif
}

/* Into a copy that was made before, or else into a new one. */
static const char *keep(const void *state, size_t size, void **copy)
{
    if (size != state_size) {
        return "The serialized state has the wrong size.";
    }
    if (!*copy && !(*copy = malloc(size))) {
        return "There is no memory left.";
    }
    memcpy(*copy, state, size);
    return 0;
}

static const char *serialize(const void *state, void *bytes, size_t size)
{
    if (size < state_size) {
        return "The buffer for the state is too small.";
    }
    memcpy(bytes, state, state_size);
    return 0;
}

static const char unsupported[] = "This FMU does not support this function.";
static const char no_such_type[] = "No variable has this type.";
static const char wrong_model[] = "The model description is not that of this binary.";
