/* 1 if an input is outside the range of the fit, where the stated error does not hold; else 0. */
int ${name}_outside(const double *x);
