#define SAMPLE(run, number) ((run)->samples + (number) * ${NAME}_SIGNALS)

static const double shortest = $shortest, longest = $longest;
static const double step_tolerance = 1e-3;

static void copy(int count, const double *from, double *to)
{
    for (int i = 0; i < count; ++i) {
        to[i] = from[i];
    }
}

/* Take all but so many of the pending steps. */
static void settle(${name}_run *run, int left, double *work)
{
    for (double next[${NAME}_STATES]; run->pending > left; --run->pending) {
        const int k = 3 - run->pending;
        step_formula(run->x, run->state, SAMPLE(run, k), SAMPLE(run, k + 1), run->curvature,
            run->steps + k, next, work);
        copy(${NAME}_STATES, next, run->state);
    }
}

/* One more step of the equations, which ends with the signals u. */
static void append(${name}_run *run, double step, const double *u, double *work)
{
    copy(3 * ${NAME}_SIGNALS, SAMPLE(run, 1), SAMPLE(run, 0));
    copy(${NAME}_SIGNALS, u, SAMPLE(run, 3));
    copy(2, run->steps + 1, run->steps);
    run->steps[2] = step;
    ++run->pending;
#if $is_smooth /* are the signals smooth? Then a step depends on the next sample, and waits for it */
    if (run->steps[0] > 0) {
        curvature_formula(run->samples, run->steps, run->curvature, work);
        settle(run, 1, work);
    }
#else
    settle(run, 0, work);
#endif
}

void ${name}_start(${name}_run *run, const double *x, const double *u, const double *initial,
    const double *velocity)
{
    static const double unused[${NAME}_OUTPUTS] = {0};
    const double given[2] = {initial != 0, velocity != 0};
    double work[$work] = {0};
    *run = (${name}_run){.elapsed = 0};
    copy(${NAME}_INPUTS, x, run->x);
    copy(${NAME}_SIGNALS, u, run->u);
    copy(${NAME}_SIGNALS, u, SAMPLE(run, 3));
    start_formula(x, u, initial ? initial : unused, velocity ? velocity : unused, given, run->state,
        work);
    for (int i = 0; ($is_missing) && i < ${NAME}_STATES; ++i) {
        run->state[i] = NAN;
    }
}

void ${name}_step(${name}_run *run, double h, const double *u)
{
    double after[${NAME}_SIGNALS + 1] = {0}, work[$work] = {0};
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
        append(run, step, after, work);
    }
    run->elapsed = span - steps * step > 1e-6 * fmin(step, h) ? span - steps * step : 0;
    copy(${NAME}_SIGNALS, u, run->u);
}

void ${name}_outputs(const ${name}_run *run, double *y)
{
    ${name}_run now = *run; /* what this copy does is not kept, so its error does not add up */
    double next[${NAME}_STATES], work[$work] = {0};
    settle(&now, 0, work);
    if (now.elapsed > 0) {
        step_formula(now.x, now.state, SAMPLE(run, 3), now.u, now.curvature, &now.elapsed, next, work);
    }
    decode_formula(now.elapsed > 0 ? next : now.state, y, work);
}
