/* Runs the steps on the caller's thread alone, or each step cut into one part for each thread. */

static void run_alone(kernel *const *kernels, int first, int stop, const uint8_t *rgb, uint8_t *workspace) {
    for (int step = first; step < stop; step++)
        kernels[step](tables + steps[step].tables, workspace, rgb, ARENA_BYTES, 0, WHOLE);
}

/* Divides `whole` between the caller, which takes the first part, and `count` helpers. */
static void run_divided(struct part whole, struct helper *const *team, int count) {
    /* The division is in floats, since armv7 cannot divide integers. */
    const int size = (int)((float)WHOLE / (count + 1));
    for (int number = count; number > 0; number--) {
        struct helper *helper = team[number - 1];
        helper->part = whole;
        helper->part.scratch += number * SCRATCH_BYTES;
        whole.end = helper->part.begin = number * size;
        atomic_store_explicit(&helper->state, OFFERED, memory_order_release);
    }
    run_part(&whole);
    for (int number = 0; number < count; number++)
        if (change(&team[number]->state, OFFERED, READY)) run_part(&team[number]->part);
    unsigned spins = 0;
    for (int number = 0; number < count; number++)
        while (team[number]->state == RUNNING) spin(&spins);
}

static void run_team(kernel *const *kernels, const uint8_t *rgb, uint8_t *workspace, int threads) {
    struct helper *team[LENGTH(helpers)];
    const int process = process_id();
    int count = 0;
    for (int number = 0; number < LENGTH(helpers) && count + 1 < threads; number++) {
        if (!borrow(&helpers[number], process)) continue;
        if (!rouse(&helpers[number])) {
            give_back(&helpers[number]);
            break;
        }
        team[count++] = &helpers[number];
    }
    for (int step = 0; step < STEP_COUNT; step++) {
        const uint8_t *own = tables + steps[step].tables;
        struct part whole = {kernels[step], own, rgb, workspace, ARENA_BYTES, 0, WHOLE};
        run_divided(whole, team, count);
    }
    while (count) give_back(team[--count]);
}

/* Helpers do harm if the model is tiny, or their cores are slow, distant or busy. So calls are timed,
 * in rounds. Every cycle has a round with helpers, then one without, and then uses the faster way.
 * Helpers are dropped as soon as a round with them is slower than the last one without.
 * A round counts by its fastest call, which leaves out creating threads and being interrupted. */
enum { ROUND_CALLS = 4, CYCLE_CALLS = 128 };

static void run_fastest(kernel *const *kernels, const uint8_t *rgb, uint8_t *workspace, int threads) {
    /* Callers share these. A race between them can only choose the slower way for a while. */
    static struct history { atomic_uint calls, is_alone, team_time, alone_time; } histories[MAX_THREADS + 1];
    struct history *history = &histories[threads];
    const unsigned call = history->calls++ % CYCLE_CALLS, starts_round = call % ROUND_CALLS == 0;
    if (starts_round && call < 2 * ROUND_CALLS) history->is_alone = call > 0;
    else if (starts_round) history->is_alone = history->alone_time < history->team_time;

    const unsigned is_alone = history->is_alone, is_timed = !is_alone || call < 2 * ROUND_CALLS;
    const uint32_t began = is_timed ? microseconds() : 0;
    if (is_alone) run_alone(kernels, 0, STEP_COUNT, rgb, workspace);
    else run_team(kernels, rgb, workspace, threads);
    if (!is_timed) return;
    const uint32_t took = microseconds() - began;
    atomic_uint *fastest = is_alone ? &history->alone_time : &history->team_time;
    if (starts_round || took < *fastest) *fastest = took;
}
