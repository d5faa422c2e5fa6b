void ${name}_predict(const double *x, double *y)
{
    double work[$work] = {0};
    predict_formula(x, y, work);
}

void ${name}_predict_batch(long n, const double *x, double *y)
{
    for (; n > 0; --n, x += ${NAME}_INPUTS, y += ${NAME}_OUTPUTS) {
        ${name}_predict(x, y);
    }
}
