void ${name}_predict_using(const double *x, double *y, double *work)
{
    predict_formula(x, y, work);
}

void ${name}_gradient_using(const double *x, double *g, double *work)
{
    double *dx = work, *dy = dx + ${NAME}_INPUTS;
    for (long j = 0; j < ${NAME}_INPUTS; ++j) {
        dx[j] = 0;
    }
    for (long j = 0; j < ${NAME}_INPUTS; ++j) {
        dx[j] = 1;
        derivative_formula(x, dx, dy, dy + ${NAME}_OUTPUTS);
        dx[j] = 0;
        for (long i = 0; i < ${NAME}_OUTPUTS; ++i) {
            g[i * ${NAME}_INPUTS + j] = dy[i];
        }
    }
}

void ${name}_derivative_using(const double *x, const double *dx, double *dy, double *work)
{
    derivative_formula(x, dx, dy, work);
}
