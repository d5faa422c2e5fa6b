/* These keep their intermediate results in your work[WORK], and need next to no stack. Its values
 * do not matter, but each thread needs its own. The plain forms follow, unless they would
 * need more stack than a thread may have. */

/* x[INPUTS] -> y[OUTPUTS]. All are NaN if an input is NaN, infinite or an unknown category. */
void ${name}_predict_using(const double *x, double *y, double *work);

/* g[OUTPUTS][INPUTS]: the derivative of each output by each input. It is 0 for a category. */
void ${name}_gradient_using(const double *x, double *g, double *work);

/* dy[OUTPUTS]: the derivative along the direction dx[INPUTS]. */
void ${name}_derivative_using(const double *x, const double *dx, double *dy, double *work);
