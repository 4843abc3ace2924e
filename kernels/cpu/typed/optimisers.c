// Optimiser updates. One call steps every parameter, in one pass over memory, so an interrupt can
// never leave a group half updated.
// Operands: SETTINGS numbers, then SLOTS for each parameter: itself, its gradient, its count of steps
// (one float), and three buffers. Slots that an update doesn't use are NULL.
// Attributes: the number of parameters, then the size of each.
#include "real.h"

enum { SETTINGS = 8, SLOTS = 6, CHUNK = TASK_ELEMENTS / 2 };
// The settings that all share. `SIGN` is -1 to maximise.
enum { RATE, SIGN, WEIGHT_DECAY, OWN_SETTINGS };
// Unless this one is 0, nothing changes, not even the counts. A GradScaler sets it after an overflow.
enum { SKIP = SETTINGS - 1 };

typedef struct {
    int64_t count;
    real *values;
    const real *gradients;
    double step;
    real *buffers[3];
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
                      .values = (real *)slots[0] + start,
                      .gradients = (real *)slots[1] + start,
                      .step = slots[2] ? *(float *)slots[2] : 0,
                      .settings = job->settings};
        for (int b = 0; b < 3; b++) part.buffers[b] = slots[3 + b] ? (real *)slots[3 + b] + start : NULL;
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

// The conditions inside the loops below never change, so the compiler makes a loop for each case.
#define SETTING(index) ((real)c->settings[index])
#define FOR_EACH_GRADIENT(decay)                                                                             \
    real *values = c->values, sign = SETTING(SIGN), penalty = decay;                                         \
    const real *gradients = c->gradients;                                                                    \
    int64_t count = c->count;                                                                                \
    VECTORISED                                                                                               \
    for (int64_t i = 0; i < count; i++)
#define GRADIENT (sign * gradients[i] + (penalty != 0 ? penalty * values[i] : 0))

// A momentum buffer starts as the first gradient, undamped; `step` is 1 for a new buffer.
static void sgd(const chunk *c) {
    enum { MOMENTUM = OWN_SETTINGS, DAMPENING, NESTEROV };
    real rate = SETTING(RATE), momentum = SETTING(MOMENTUM), *velocity = c->buffers[0];
    real fresh = c->step == 1 ? 1 : 1 - SETTING(DAMPENING);
    bool nesterov = SETTING(NESTEROV);
    FOR_EACH_GRADIENT (SETTING(WEIGHT_DECAY)) {
        real direction = GRADIENT;
        if (velocity) {
            velocity[i] = momentum * velocity[i] + fresh * direction;
            direction = nesterov ? direction + momentum * velocity[i] : velocity[i];
        }
        values[i] -= rate * direction;
    }
}

static void adam(const chunk *c) {
    enum { BETA1 = OWN_SETTINGS, BETA2, EPS, DECOUPLED };
    const double *given = c->settings;
    real *means = c->buffers[0], *squares = c->buffers[1], *peaks = c->buffers[2];
    real fresh1 = (real)(1 - given[BETA1]), beta2 = SETTING(BETA2), fresh2 = (real)(1 - given[BETA2]),
         eps = SETTING(EPS);
    real rate = (real)(given[RATE] / (1 - pow(given[BETA1], c->step)));
    real unbias = (real)(1 / sqrt(1 - pow(given[BETA2], c->step)));
    real shrink = given[DECOUPLED] ? (real)(1 - given[RATE] * given[WEIGHT_DECAY]) : 1;
    FOR_EACH_GRADIENT (given[DECOUPLED] ? 0 : SETTING(WEIGHT_DECAY)) {
        real gradient = GRADIENT;
        real mean = means[i] += fresh1 * (gradient - means[i]);
        real square = squares[i] = beta2 * squares[i] + fresh2 * gradient * gradient;
        if (peaks) square = peaks[i] = NAN_MAX(peaks[i], square);
        values[i] = shrink * values[i] - rate * mean / (LIBM(sqrt, square, square) * unbias + eps);
    }
}

static void rmsprop(const chunk *c) {
    enum { ALPHA = OWN_SETTINGS, EPS, MOMENTUM };
    real *squares = c->buffers[0], *velocity = c->buffers[1], *means = c->buffers[2];
    real rate = SETTING(RATE), alpha = SETTING(ALPHA), fresh = (real)(1 - c->settings[ALPHA]);
    real eps = SETTING(EPS), momentum = SETTING(MOMENTUM);
    FOR_EACH_GRADIENT (SETTING(WEIGHT_DECAY)) {
        real gradient = GRADIENT;
        real square = squares[i] = alpha * squares[i] + fresh * gradient * gradient;
        if (means) {
            means[i] += fresh * (gradient - means[i]);
            square -= means[i] * means[i];
        }
        real direction = gradient / (LIBM(sqrt, square, square) + eps);
        if (velocity) direction = velocity[i] = momentum * velocity[i] + direction;
        values[i] -= rate * direction;
    }
}

static void adagrad(const chunk *c) {
    enum { RATE_DECAY = OWN_SETTINGS, EPS };
    real rate = (real)(c->settings[RATE] / (1 + (c->step - 1) * c->settings[RATE_DECAY]));
    real eps = SETTING(EPS), *sums = c->buffers[0];
    FOR_EACH_GRADIENT (SETTING(WEIGHT_DECAY)) {
        real gradient = GRADIENT, sum = sums[i] += gradient * gradient;
        values[i] -= rate * gradient / (LIBM(sqrt, sum, sum) + eps);
    }
}

static void adadelta(const chunk *c) {
    enum { RHO = OWN_SETTINGS, EPS };
    real *squares = c->buffers[0], *changes = c->buffers[1];
    real rate = SETTING(RATE), rho = SETTING(RHO), fresh = (real)(1 - c->settings[RHO]), eps = SETTING(EPS);
    FOR_EACH_GRADIENT (SETTING(WEIGHT_DECAY)) {
        real gradient = GRADIENT;
        squares[i] = rho * squares[i] + fresh * gradient * gradient;
        real above = changes[i] + eps, below = squares[i] + eps;
        real change = LIBM(sqrt, above, above) / LIBM(sqrt, below, below) * gradient;
        changes[i] = rho * changes[i] + fresh * change * change;
        values[i] -= rate * change;
    }
}

KERNEL(TYPED(sgd)) { return step(context, plan, operands, sgd); }
KERNEL(TYPED(adam)) { return step(context, plan, operands, adam); }
KERNEL(TYPED(rmsprop)) { return step(context, plan, operands, rmsprop); }
KERNEL(TYPED(adagrad)) { return step(context, plan, operands, adagrad); }
KERNEL(TYPED(adadelta)) { return step(context, plan, operands, adadelta); }
