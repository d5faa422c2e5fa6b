
/* FMI 3.0. The types are those of the standard. */
#ifndef fmi3Functions_h
typedef enum { fmi3OK, fmi3Warning, fmi3Discard, fmi3Error, fmi3Fatal } fmi3Status;
typedef enum { fmi3Independent } fmi3DependencyKind;
typedef enum { fmi3IntervalNotYetKnown } fmi3IntervalQualifier;
#endif

typedef void (*Logger)(void *, fmi3Status, const char *, const char *);

typedef struct {
    State state;
    Logger logger;
    void *environment;
} Instance;

#define API EXPORT fmi3Status
#define REFERENCES const uint32_t vr[], size_t n
#define IDENTITY const char *name, const char *token, const char *resources, bool visible, bool logging

static fmi3Status report(Logger logger, void *environment, const char *fault)
{
    if (fault && logger) {
        logger(environment, fmi3Error, "logStatusError", fault);
    }
    return fault ? fmi3Error : fmi3OK;
}

static fmi3Status status(void *c, const char *fault)
{
    return report(((Instance *)c)->logger, ((Instance *)c)->environment, fault);
}

static void *instantiate(const char *token, bool is_offered, void *environment, Logger logger)
{
    if (!token || strcmp(token, TOKEN) || !is_offered) {
        report(logger, environment, is_offered ? wrong_model : unsupported);
        return 0;
    }
    Instance *c = malloc(sizeof *c);
    if (c) {
        reset(&c->state);
        c->logger = logger;
        c->environment = environment;
    }
    return c;
}

EXPORT void *fmi3InstantiateModelExchange(IDENTITY, void *environment, Logger logger)
{
    return instantiate(token, !STEPS_IN_TIME, environment, logger);
}

EXPORT void *fmi3InstantiateCoSimulation(IDENTITY, bool uses_events, bool may_return_early, REFERENCES,
    void *environment, Logger logger, void (*update)(void *, double, bool, bool, bool, bool, bool *, double *))
{
    return instantiate(token, true, environment, logger);
}

EXPORT void *fmi3InstantiateScheduledExecution(IDENTITY, void *environment, Logger logger,
    void (*update)(void *), void (*lock)(void), void (*unlock)(void))
{
    return instantiate(token, false, environment, logger);
}

EXPORT const char *fmi3GetVersion(void) { return "3.0"; }
EXPORT void fmi3FreeInstance(void *c) { free(c); }
API fmi3SetDebugLogging(void *c, bool on, size_t n, const char *const categories[]) { return fmi3OK; }
API fmi3SetTime(void *c, double time) { return status(c, advance(c, time, 0)); }
API fmi3EnterInitializationMode(void *c, bool has_tolerance, double tolerance, double start, bool has_stop, double stop) { return fmi3SetTime(c, start); }
API fmi3ExitInitializationMode(void *c) { return fmi3OK; }
API fmi3EnterStepMode(void *c) { return fmi3OK; }
API fmi3Terminate(void *c) { return fmi3OK; }
API fmi3Reset(void *c) { reset(c); return fmi3OK; }

API fmi3DoStep(void *c, double time, double h, bool is_final, bool *has_event, bool *ends, bool *is_early, double *reached)
{
    *has_event = *ends = *is_early = false;
    *reached = time + h;
    return status(c, advance(c, time, h));
}

API fmi3GetFloat64(void *c, REFERENCES, double values[], size_t total) { return status(c, get(c, vr, n, values, total)); }
API fmi3SetFloat64(void *c, REFERENCES, const double values[], size_t total) { return status(c, set(c, vr, n, values, total)); }

/* Enumerations and booleans are single values. */
#define GET_EACH(type) \
    const char *fault = check(vr, n, total, 0, at_END); \
    for (size_t i = 0; i < n && !fault; ++i) { \
        double value = 0; \
        fault = get(c, vr + i, 1, &value, 1); \
        values[i] = (type)value; \
    } \
    return status(c, fault);

API fmi3GetInt64(void *c, REFERENCES, int64_t values[], size_t total) { GET_EACH(int64_t) }
API fmi3GetBoolean(void *c, REFERENCES, bool values[], size_t total) { GET_EACH(bool) }

API fmi3SetInt64(void *c, REFERENCES, const int64_t values[], size_t total)
{
    const char *fault = check(vr, n, total, 0, at_OUTPUTS);
    for (size_t i = 0; i < n && !fault; ++i) {
        fault = set(c, vr + i, 1, &(double){(double)values[i]}, 1);
    }
    return status(c, fault);
}

#define NONE { return status(c, n ? no_such_type : 0); }
#define UNUSED_TYPE(Name, type) \
    API fmi3Get##Name(void *c, REFERENCES, type values[], size_t total) NONE \
    API fmi3Set##Name(void *c, REFERENCES, type const values[], size_t total) NONE

UNUSED_TYPE(Float32, float)
UNUSED_TYPE(Int8, int8_t)
UNUSED_TYPE(UInt8, uint8_t)
UNUSED_TYPE(Int16, int16_t)
UNUSED_TYPE(UInt16, uint16_t)
UNUSED_TYPE(Int32, int32_t)
UNUSED_TYPE(UInt32, uint32_t)
UNUSED_TYPE(UInt64, uint64_t)
UNUSED_TYPE(String, const char *)
API fmi3SetBoolean(void *c, REFERENCES, const bool values[], size_t total) NONE
API fmi3GetBinary(void *c, REFERENCES, size_t sizes[], const uint8_t *values[], size_t total) NONE
API fmi3SetBinary(void *c, REFERENCES, const size_t sizes[], const uint8_t *const values[], size_t total) NONE
API fmi3GetClock(void *c, REFERENCES, bool values[]) NONE
API fmi3SetClock(void *c, REFERENCES, const bool values[]) NONE
API fmi3GetIntervalDecimal(void *c, REFERENCES, double intervals[], fmi3IntervalQualifier kinds[]) NONE
API fmi3GetIntervalFraction(void *c, REFERENCES, uint64_t counts[], uint64_t units[], fmi3IntervalQualifier kinds[]) NONE
API fmi3SetIntervalDecimal(void *c, REFERENCES, const double intervals[]) NONE
API fmi3SetIntervalFraction(void *c, REFERENCES, const uint64_t counts[], const uint64_t units[]) NONE
API fmi3GetShiftDecimal(void *c, REFERENCES, double shifts[]) NONE
API fmi3GetShiftFraction(void *c, REFERENCES, uint64_t counts[], uint64_t units[]) NONE
API fmi3SetShiftDecimal(void *c, REFERENCES, const double shifts[]) NONE
API fmi3SetShiftFraction(void *c, REFERENCES, const uint64_t counts[], const uint64_t units[]) NONE

API fmi3GetDirectionalDerivative(void *c, REFERENCES, const uint32_t knowns[], size_t k, const double seed[], size_t seeds, double result[], size_t results)
{
    return status(c, derivative(c, vr, n, knowns, k, seed, seeds, result, results));
}

API fmi3GetFMUState(void *c, void **state) { return status(c, keep(c, state_size, state)); }
API fmi3SetFMUState(void *c, void *state) { return status(c, keep(state, state_size, &c)); }
API fmi3FreeFMUState(void *c, void **state) { if (state) { free(*state); *state = 0; } return fmi3OK; }
API fmi3SerializedFMUStateSize(void *c, void *state, size_t *size) { *size = state_size; return fmi3OK; }
API fmi3SerializeFMUState(void *c, void *state, uint8_t bytes[], size_t size) { return status(c, serialize(state, bytes, size)); }
API fmi3DeserializeFMUState(void *c, const uint8_t bytes[], size_t size, void **state) { *state = 0; return status(c, keep(bytes, size, state)); }

/* Model exchange, with no states and no events. */
API fmi3EnterEventMode(void *c) { return fmi3OK; }
API fmi3EvaluateDiscreteStates(void *c) { return fmi3OK; }
API fmi3EnterContinuousTimeMode(void *c) { return fmi3OK; }
API fmi3CompletedIntegratorStep(void *c, bool is_final, bool *has_event, bool *ends) { *has_event = *ends = false; return fmi3OK; }
API fmi3SetContinuousStates(void *c, const double x[], size_t n) { return fmi3OK; }
API fmi3GetContinuousStates(void *c, double x[], size_t n) { return fmi3OK; }
API fmi3GetNominalsOfContinuousStates(void *c, double x[], size_t n) { return fmi3OK; }
API fmi3GetContinuousStateDerivatives(void *c, double rates[], size_t n) { return fmi3OK; }
API fmi3GetEventIndicators(void *c, double z[], size_t n) { return fmi3OK; }
API fmi3GetNumberOfContinuousStates(void *c, size_t *count) { *count = 0; return fmi3OK; }
API fmi3GetNumberOfEventIndicators(void *c, size_t *count) { *count = 0; return fmi3OK; }

API fmi3UpdateDiscreteStates(void *c, bool *again, bool *ends, bool *new_nominals, bool *new_states, bool *has_next, double *next)
{
    *again = *ends = *new_nominals = *new_states = *has_next = false;
    return fmi3OK;
}

#define UNSUPPORTED { return status(c, unsupported); }

API fmi3GetAdjointDerivative(void *c, REFERENCES, const uint32_t knowns[], size_t k, const double seed[], size_t seeds, double result[], size_t results) UNSUPPORTED
API fmi3GetNumberOfVariableDependencies(void *c, uint32_t vr, size_t *count) UNSUPPORTED
API fmi3GetVariableDependencies(void *c, uint32_t vr, size_t own[], uint32_t others[], size_t theirs[], fmi3DependencyKind kinds[], size_t n) UNSUPPORTED
API fmi3GetOutputDerivatives(void *c, REFERENCES, const int32_t orders[], double values[], size_t total) UNSUPPORTED
API fmi3EnterConfigurationMode(void *c) UNSUPPORTED
API fmi3ExitConfigurationMode(void *c) UNSUPPORTED
API fmi3ActivateModelPartition(void *c, uint32_t clock, double time) UNSUPPORTED
