/* Runs the steps on several threads, each step cut into one part per thread.
 *
 * A thread takes its own part of a step, then any that nobody has begun, so a thread that starts
 * late, is put to sleep or cannot be created never holds up the others. */

enum { MAX_THREADS = 16, SPINS_BEFORE_YIELDING = 4096 };

__attribute__((weak)) int pthread_create(unsigned long *, const void *, void *(*)(void *), void *);
__attribute__((weak)) int pthread_join(unsigned long, void **);
__attribute__((weak)) int sched_yield(void);

struct team {
    kernel *const *kernels;
    const uint8_t *rgb;
    uint8_t *workspace;
    int size;
    _Alignas(64) atomic_int finished_parts;
    struct member {
        _Alignas(64) atomic_int next_step;
        struct team *team;
        unsigned long thread;
        int begin, end, started;
    } members[MAX_THREADS];
};

static void *work(void *argument) {
    struct member *self = argument;
    struct team *team = self->team;
    int own = (int)(self - team->members), scratch = ARENA_BYTES + own * SCRATCH_BYTES;
    for (int step = 0; step < STEP_COUNT; step++) {
        for (int turn = 0, number = own; turn < team->size; turn++) {
            struct member *part = &team->members[number];
            number = number + 1 < team->size ? number + 1 : 0;
            int expected = step;
            if (!atomic_compare_exchange_strong(&part->next_step, &expected, step + 1)) continue;
            team->kernels[step](tables + steps[step].tables, team->workspace, team->rgb, scratch,
                                part->begin, part->end);
            atomic_fetch_add(&team->finished_parts, 1);
        }
        for (int spins = 0; atomic_load(&team->finished_parts) < (step + 1) * team->size;)
            if (spins < SPINS_BEFORE_YIELDING) spins++;
            else if (sched_yield) sched_yield();
    }
    return NULL;
}

static void run_team(kernel *const *kernels, const uint8_t *rgb, uint8_t *workspace, int size) {
    struct team team;
    team.kernels = kernels, team.rgb = rgb, team.workspace = workspace, team.size = size;
    atomic_init(&team.finished_parts, 0);
    for (int number = 0; number < size; number++) {
        struct member *member = &team.members[number];
        atomic_init(&member->next_step, 0);
        member->team = &team;
        /* In floats, since armv7 cannot divide integers. */
        member->begin = (int)((float)(number * WHOLE) / size);
        member->end = (int)((float)((number + 1) * WHOLE) / size);
    }
    struct member *first = team.members, *last = first + size - 1;
    for (struct member *helper = last; helper > first; helper--)
        helper->started = pthread_create && !pthread_create(&helper->thread, NULL, work, helper);
    work(first);
    for (struct member *helper = last; helper > first; helper--)
        if (helper->started) pthread_join(helper->thread, NULL);
}
