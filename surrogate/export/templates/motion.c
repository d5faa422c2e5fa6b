static const double shortest = $shortest, longest = $longest;
static const double step_tolerance = 1e-3;

static void copy(int count, const double *from, double *to)
{
    for (int i = 0; i < count; ++i) {
        to[i] = from[i];
    }
}

void ${name}_start(${name}_run *run, const double *x, const double *u, const double *initial,
    const double *velocity)
{
    const double given[2] = {initial != 0, velocity != 0}, unused[${NAME}_OUTPUTS] = {0};
    *run = (${name}_run){.elapsed = 0};
    copy(${NAME}_INPUTS, x, run->x);
    copy(${NAME}_SIGNALS, u, run->u);
    copy(${NAME}_SIGNALS, u, run->u_then);
    start_formula(x, u, initial ? initial : unused, velocity ? velocity : unused, given, run->state);
}

void ${name}_step(${name}_run *run, double h, const double *u)
{
    double after[${NAME}_SIGNALS + 1] = {0}, next[${NAME}_STATES];
    if (!(h > 0 && h < HUGE_VAL)) {
        return;
    }
    /* Equal steps up to the new time if the equations hold for them; else their longest. */
    double step = h / ceil(h / longest * (1 - step_tolerance));
    if (run->elapsed > 0 || step < shortest * (1 - step_tolerance)) {
        step = longest;
    }
    const double span = run->elapsed + h, steps = floor(span / step + 1e-6);
    for (double k = 1; k <= steps; ++k) {
        const double share = (k * step - run->elapsed) / h;
        for (int i = 0; i < ${NAME}_SIGNALS; ++i) {
            after[i] = run->u[i] + share * (u[i] - run->u[i]);
        }
        step_formula(run->x, run->state, run->u_then, after, &step, next);
        copy(${NAME}_STATES, next, run->state);
        copy(${NAME}_SIGNALS, after, run->u_then);
    }
    run->elapsed = span - steps * step > 1e-6 * fmin(step, h) ? span - steps * step : 0;
    copy(${NAME}_SIGNALS, u, run->u);
}

void ${name}_outputs(const ${name}_run *run, double *y)
{
    double state[${NAME}_STATES];
    copy(${NAME}_STATES, run->state, state);
    if (run->elapsed > 0) { /* a short step that is not kept, so that its error does not add up */
        step_formula(run->x, run->state, run->u_then, run->u, &run->elapsed, state);
    }
    decode_formula(state, y);
}

int ${name}_outside(const double *x)
{
    double is_outside;
    outside_formula(x, &is_outside);
    return is_outside != 0;
}
