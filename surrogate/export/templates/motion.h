/* A run in progress. It may be copied. (C has no empty arrays, hence each + 1.)
 * A call needs about $kib KiB of stack, and room for a copy of the run. */
typedef struct {
    double x[${NAME}_INPUTS + 1];
    double state[${NAME}_STATES];
    double samples[4 * ${NAME}_SIGNALS + 1]; /* the signals at the last four of the equations' times */
    double steps[3]; /* between those times */
    double curvature[${NAME}_SIGNALS + 1]; /* of the samples, if the model takes them to be smooth */
    int pending; /* how many of those steps the state has yet to take */
    double elapsed; /* since the last of those times */
    double u[${NAME}_SIGNALS + 1]; /* the signals now */
} ${name}_run;

/* Begin a run with the inputs x[INPUTS] and the signals u[SIGNALS]. initial[OUTPUTS] are the first
 * outputs, and velocity[OUTPUTS] their rates, for equations of second order. Unless a run needs it,
 * either may be a null pointer, to start as the fitted runs did. */
void ${name}_start(${name}_run *run, const double *x, const double *u, const double *initial,
    const double *velocity);

/* Go on for a time h > 0, in which the signals change to u[SIGNALS]. Any h will do: the
 * equations take steps for which they hold. */
void ${name}_step(${name}_run *run, double h, const double *u);

/* y[OUTPUTS] now. They are NaN if an input was NaN, infinite or an unknown category, if the run
 * lacks a start that it needs, or once a signal has changed that was constant in the fit. */
void ${name}_outputs(const ${name}_run *run, double *y);
