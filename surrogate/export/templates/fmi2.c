
/* FMI 2.0. The types are those of the standard. */
#ifndef fmi2Functions_h
typedef enum { fmi2OK, fmi2Warning, fmi2Discard, fmi2Error, fmi2Fatal, fmi2Pending } fmi2Status;
typedef enum { fmi2ModelExchange, fmi2CoSimulation } fmi2Type;
typedef enum { fmi2DoStepStatus, fmi2PendingStatus, fmi2LastSuccessfulTime, fmi2Terminated } fmi2StatusKind;
typedef struct {
    void (*logger)(void *, const char *, fmi2Status, const char *, const char *, ...);
    void *(*allocateMemory)(size_t, size_t);
    void (*freeMemory)(void *);
    void (*stepFinished)(void *, fmi2Status);
    void *componentEnvironment;
} fmi2CallbackFunctions;
typedef struct {
    int newDiscreteStatesNeeded, terminateSimulation, nominalsOfContinuousStatesChanged;
    int valuesOfContinuousStatesChanged, nextEventTimeDefined;
    double nextEventTime;
} fmi2EventInfo;
#endif

typedef struct {
    State state;
    fmi2CallbackFunctions callbacks;
    char name[];
} Instance;

#define API EXPORT fmi2Status
#define REFERENCES const unsigned vr[], size_t n

static fmi2Status report(const fmi2CallbackFunctions *to, const char *name, const char *fault)
{
    if (fault && to->logger) {
        to->logger(to->componentEnvironment, name, fmi2Error, "logStatusError", fault);
    }
    return fault ? fmi2Error : fmi2OK;
}

static fmi2Status status(void *c, const char *fault)
{
    return report(&((Instance *)c)->callbacks, ((Instance *)c)->name, fault);
}

EXPORT void *fmi2Instantiate(const char *name, fmi2Type type, const char *guid, const char *resources,
    const fmi2CallbackFunctions *callbacks, int visible, int logging)
{
    if (!name || !callbacks) {
        return 0;
    }
    if (!guid || strcmp(guid, TOKEN) || (STEPS_IN_TIME && type != fmi2CoSimulation)) {
        report(callbacks, name, wrong_model);
        return 0;
    }
    Instance *c = malloc(sizeof *c + strlen(name) + 1);
    if (c) {
        reset(&c->state);
        memcpy(&c->callbacks, callbacks, sizeof *callbacks);
        memcpy(c->name, name, strlen(name) + 1);
    }
    return c;
}

EXPORT const char *fmi2GetTypesPlatform(void) { return "default"; }
EXPORT const char *fmi2GetVersion(void) { return "2.0"; }
EXPORT void fmi2FreeInstance(void *c) { free(c); }
API fmi2SetDebugLogging(void *c, int on, size_t n, const char *const categories[]) { return fmi2OK; }
API fmi2SetTime(void *c, double time) { return status(c, advance(c, time, 0)); }
API fmi2SetupExperiment(void *c, int has_tolerance, double tolerance, double start, int has_stop, double stop) { return fmi2SetTime(c, start); }
API fmi2EnterInitializationMode(void *c) { return fmi2OK; }
API fmi2ExitInitializationMode(void *c) { return fmi2OK; }
API fmi2Terminate(void *c) { return fmi2OK; }
API fmi2Reset(void *c) { reset(c); return fmi2OK; }
API fmi2DoStep(void *c, double time, double h, int is_final) { return status(c, advance(c, time, h)); }

API fmi2GetReal(void *c, REFERENCES, double values[]) { return status(c, get(c, vr, n, values, n)); }
API fmi2SetReal(void *c, REFERENCES, const double values[]) { return status(c, set(c, vr, n, values, n)); }

API fmi2GetInteger(void *c, REFERENCES, int values[])
{
    const char *fault = 0;
    for (size_t i = 0; i < n && !fault; ++i) {
        double value = 0;
        fault = get(c, vr + i, 1, &value, 1);
        values[i] = (int)value;
    }
    return status(c, fault);
}

API fmi2SetInteger(void *c, REFERENCES, const int values[])
{
    const char *fault = 0;
    for (size_t i = 0; i < n && !fault; ++i) {
        fault = set(c, vr + i, 1, &(double){values[i]}, 1);
    }
    return status(c, fault);
}

API fmi2GetBoolean(void *c, REFERENCES, int values[]) { return fmi2GetInteger(c, vr, n, values); }
API fmi2SetBoolean(void *c, REFERENCES, const int values[]) { return status(c, n ? no_such_type : 0); }
API fmi2GetString(void *c, REFERENCES, const char *values[]) { return status(c, n ? no_such_type : 0); }
API fmi2SetString(void *c, REFERENCES, const char *const values[]) { return status(c, n ? no_such_type : 0); }

API fmi2GetDirectionalDerivative(void *c, REFERENCES, const unsigned knowns[], size_t k, const double seed[], double result[])
{
    return status(c, derivative(c, vr, n, knowns, k, seed, k, result, n));
}

API fmi2GetFMUstate(void *c, void **state) { return status(c, keep(c, state_size, state)); }
API fmi2SetFMUstate(void *c, void *state) { return status(c, keep(state, state_size, &c)); }
API fmi2FreeFMUstate(void *c, void **state) { if (state) { free(*state); *state = 0; } return fmi2OK; }
API fmi2SerializedFMUstateSize(void *c, void *state, size_t *size) { *size = state_size; return fmi2OK; }
API fmi2SerializeFMUstate(void *c, void *state, char bytes[], size_t size) { return status(c, serialize(state, bytes, size)); }
API fmi2DeSerializeFMUstate(void *c, const char bytes[], size_t size, void **state) { *state = 0; return status(c, keep(bytes, size, state)); }

/* Model exchange, with no states and no events. */
API fmi2EnterEventMode(void *c) { return fmi2OK; }
API fmi2NewDiscreteStates(void *c, fmi2EventInfo *info) { memset(info, 0, sizeof *info); return fmi2OK; }
API fmi2EnterContinuousTimeMode(void *c) { return fmi2OK; }
API fmi2CompletedIntegratorStep(void *c, int is_final, int *has_event, int *ends) { *has_event = *ends = 0; return fmi2OK; }
API fmi2SetContinuousStates(void *c, const double x[], size_t n) { return fmi2OK; }
API fmi2GetContinuousStates(void *c, double x[], size_t n) { return fmi2OK; }
API fmi2GetNominalsOfContinuousStates(void *c, double x[], size_t n) { return fmi2OK; }
API fmi2GetDerivatives(void *c, double rates[], size_t n) { return fmi2OK; }
API fmi2GetEventIndicators(void *c, double z[], size_t n) { return fmi2OK; }

API fmi2SetRealInputDerivatives(void *c, REFERENCES, const int orders[], const double values[]) { return status(c, unsupported); }
API fmi2GetRealOutputDerivatives(void *c, REFERENCES, const int orders[], double values[]) { return status(c, unsupported); }
API fmi2CancelStep(void *c) { return status(c, unsupported); }
API fmi2GetStatus(void *c, fmi2StatusKind kind, fmi2Status *value) { return fmi2Discard; }
API fmi2GetRealStatus(void *c, fmi2StatusKind kind, double *value) { return fmi2Discard; }
API fmi2GetIntegerStatus(void *c, fmi2StatusKind kind, int *value) { return fmi2Discard; }
API fmi2GetBooleanStatus(void *c, fmi2StatusKind kind, int *value) { return fmi2Discard; }
API fmi2GetStringStatus(void *c, fmi2StatusKind kind, const char **value) { return fmi2Discard; }
