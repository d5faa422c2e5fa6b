/* The derivatives, with about $kib KiB of stack in place of work. */
void ${name}_gradient(const double *x, double *g);
void ${name}_derivative(const double *x, const double *dx, double *dy);
