void ${name}_predict_using(const double *x, double *y, double *work)
{
    predict_formula(x, y, work);
}

void ${name}_gradient_using(const double *x, double *g, double *work)
{
#if $is_reversed /* in reverse, a row at a time? */
    for (long i = 0; i < ${NAME}_OUTPUTS; ++i) {
        for (long k = 0; k < ${NAME}_OUTPUTS; ++k) {
            work[k] = k == i;
        }
        adjoint_formula(x, work, g + i * ${NAME}_INPUTS, work + ${NAME}_OUTPUTS);
    }
#else
    double *dx = work, *dy = dx + ${NAME}_INPUTS;
    for (long j = 0; j < ${NAME}_INPUTS; ++j) {
        for (long k = 0; k < ${NAME}_INPUTS; ++k) {
            dx[k] = k == j;
        }
        derivative_formula(x, dx, dy, dy + ${NAME}_OUTPUTS);
        for (long i = 0; i < ${NAME}_OUTPUTS; ++i) {
            g[i * ${NAME}_INPUTS + j] = dy[i];
        }
    }
#endif
}

void ${name}_derivative_using(const double *x, const double *dx, double *dy, double *work)
{
    derivative_formula(x, dx, dy, work);
}
