void ${name}_gradient(const double *x, double *g)
{
    double work[$work] = {0};
    ${name}_gradient_using(x, g, work);
}

void ${name}_derivative(const double *x, const double *dx, double *dy)
{
    double work[$work] = {0};
    derivative_formula(x, dx, dy, work);
}
