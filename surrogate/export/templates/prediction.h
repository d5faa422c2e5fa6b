/* x[INPUTS] -> y[OUTPUTS]. All are NaN if an input is NaN, infinite or an unknown category. */
void ${name}_predict(const double *x, double *y);

/* The same for n rows, one after the other: x[n][INPUTS] -> y[n][OUTPUTS]. */
void ${name}_predict_batch(long n, const double *x, double *y);

/* g[OUTPUTS][INPUTS]: the derivative of each output by each input. It is 0 for a category. */
void ${name}_gradient(const double *x, double *g);

/* dy[OUTPUTS]: the derivative along the direction dx[INPUTS]. */
void ${name}_derivative(const double *x, const double *dx, double *dy);
