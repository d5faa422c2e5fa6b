void ${name}_predict_batch(long n, const double *x, double *y)
{
    for (; n > 0; --n, x += ${NAME}_INPUTS, y += ${NAME}_OUTPUTS) {
        ${name}_predict(x, y);
    }
}

void ${name}_gradient(const double *x, double *g)
{
    double dx[${NAME}_INPUTS] = {0}, dy[${NAME}_OUTPUTS];
    for (long j = 0; j < ${NAME}_INPUTS; ++j) {
        dx[j] = 1;
        ${name}_derivative(x, dx, dy);
        dx[j] = 0;
        for (long i = 0; i < ${NAME}_OUTPUTS; ++i) {
            g[i * ${NAME}_INPUTS + j] = dy[i];
        }
    }
}

int ${name}_outside(const double *x)
{
    double is_outside;
    outside_formula(x, &is_outside);
    return is_outside != 0;
}
