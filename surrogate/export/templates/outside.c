int ${name}_outside(const double *x)
{
    double is_outside, work[$work] = {0};
    outside_formula(x, &is_outside, work);
    return is_outside != 0;
}
