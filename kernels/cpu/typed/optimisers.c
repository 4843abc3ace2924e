// Optimiser updates. One call steps every parameter, in one pass over memory, so an interrupt can
// never leave a group half updated. The formulas are in shared/updates.h.
// Operands: SETTINGS numbers, then SLOTS for each parameter: itself, its gradient, its count of steps
// (one float), and three buffers. Slots that an update doesn't use are NULL.
// Attributes: the number of parameters, then the size of each.
#include "real.h"
#include "shared/updates.h"

enum { CHUNK = TASK_ELEMENTS / 2 };

typedef struct {
    int64_t count;
    elements of;
    double step;
    const double *settings;
} chunk;

typedef struct {
    void (*update)(const chunk *);
    double settings[SETTINGS];
    void *const *slots;
    const int64_t *sizes;
    int64_t parameters, total;
} step_job;

// Tasks cut up the parameters as if they lay end to end, so that many small ones share a task.
static void step_task(const void *opaque, int64_t task, MAYBE_UNUSED void *workspace) {
    const step_job *job = opaque;
    int64_t from = task * CHUNK, to = from + CHUNK;
    for (int64_t p = 0; p < job->parameters && to > 0; from -= job->sizes[p], to -= job->sizes[p++]) {
        int64_t start = larger(from, 0), count = smaller(to, job->sizes[p]) - start;
        if (count <= 0) continue;
        void *const *slots = job->slots + p * SLOTS;
        chunk part = {.count = count,
                      .of = {.values = (real *)slots[0] + start, .gradients = (real *)slots[1] + start},
                      .step = slots[2] ? *(float *)slots[2] : 0,
                      .settings = job->settings};
        for (int b = 0; b < 3; b++)
            if (slots[3 + b]) part.of.buffers[b] = (real *)slots[3 + b] + start, part.of.has[b] = true;
        job->update(&part);
    }
}

static ib_status step(ib_context *context, const ib_plan *plan, void *const *operands,
                      void (*update)(const chunk *)) {
    step_job job = {.update = update,
                    .slots = operands + SETTINGS,
                    .parameters = plan->attributes[0],
                    .sizes = plan->attributes + 1};
    for (int s = 0; s < SETTINGS; s++) job.settings[s] = operands[s] ? number(operands[s]) : 0;
    if (job.settings[SKIP]) return IB_OK;
    for (int64_t p = 0; p < job.parameters; p++) {
        float *steps = job.slots[p * SLOTS + 2];
        if (steps) ++*steps;
        job.total += job.sizes[p];
    }
    return run_tasks(context, (tasks){.run = step_task,
                                      .job = &job,
                                      .count = divide_up(job.total, CHUNK),
                                      .flush_denormals = true});
}

// The conditions inside an update never change, so the compiler makes a loop for each case.
#define OPTIMISER(name)                                                                                      \
    static void name(const chunk *c) {                                                                       \
        const name##_rule rule = name##_rule_at(c->settings, c->step);                                       \
        const elements of = c->of;                                                                           \
        int64_t count = c->count;                                                                            \
        VECTORISED                                                                                           \
        for (int64_t i = 0; i < count; i++) name##_update(rule, of, i);                                      \
    }                                                                                                        \
    KERNEL(TYPED(name)) { return step(context, plan, operands, name); }

OPTIMISER(sgd)
OPTIMISER(adam)
OPTIMISER(rmsprop)
OPTIMISER(adagrad)
OPTIMISER(adadelta)
