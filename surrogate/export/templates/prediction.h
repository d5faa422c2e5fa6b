/* The prediction, with about $kib KiB of stack in place of work. */
void ${name}_predict(const double *x, double *y);

/* The same for n rows, one after the other: x[n][INPUTS] -> y[n][OUTPUTS]. */
void ${name}_predict_batch(long n, const double *x, double *y);
