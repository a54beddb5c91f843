/* Helper threads, which outlast a call because creating one costs as much as a small model.
 *
 * A caller borrows helpers for one call, and passes each of them one part of a step at a time:
 *
 *     ASLEEP -> READY -> OFFERED -> RUNNING -> READY -> ... -> ASLEEP -> (a second later) ENDED
 *
 * The caller takes back any part that is still only OFFERED when it has finished its own. So it
 * waits for nothing but a running kernel, and never for a helper that is slow to wake. A helper
 * spins only while it is borrowed. */

#include "linux.h"

enum { MAX_THREADS = 16, SPINS_BEFORE_YIELDING = 256, IDLE_SECONDS = 1 };
enum { NO_THREAD, ASLEEP, READY, OFFERED, RUNNING, ENDED };

__attribute__((weak)) int pthread_create(unsigned long *, const void *, void *(*)(void *), void *);
__attribute__((weak)) int pthread_join(unsigned long, void **);
__attribute__((weak)) int sched_yield(void);

/* One call of a kernel. */
struct part {
    kernel *function;
    const uint8_t *tables, *rgb;
    uint8_t *workspace;
    int32_t scratch, begin, end;
};

/* A child of fork inherits these, but not their threads. The process ids tell it so. */
static struct helper {
    _Alignas(128) atomic_int state;
    struct part part;
    atomic_int borrowed_by; /* The id of the borrower's process, or 0. */
    int created_by;
    unsigned long thread;
} helpers[MAX_THREADS - 1];

static inline void run_part(const struct part *part) {
    part->function(part->tables, part->workspace, part->rgb, part->scratch, part->begin, part->end);
}

static inline int change(atomic_int *word, int from, int to) {
    return atomic_compare_exchange_strong(word, &from, to);
}

/* One round of a busy wait. It yields now and then, in case the awaited thread needs this core. */
static void spin(unsigned *spins) {
    if (++*spins % SPINS_BEFORE_YIELDING) relax();
    else if (sched_yield) sched_yield();
}

static void *serve(void *argument) {
    struct helper *self = argument;
    unsigned spins = 0;
    for (int state; (state = self->state) != ENDED;) {
        if (state == ASLEEP) {
            if (!sleep_while(&self->state, ASLEEP, IDLE_SECONDS)) change(&self->state, ASLEEP, ENDED);
        } else if (state == OFFERED && change(&self->state, OFFERED, RUNNING)) {
            run_part(&self->part);
            self->state = READY, spins = 0;
        } else {
            spin(&spins);
        }
    }
    return NULL;
}

/* Returns 0 if another caller in this process has the helper. */
static int borrow(struct helper *helper, int process) {
    const int borrower = helper->borrowed_by;
    if (borrower == process || !change(&helper->borrowed_by, borrower, process)) return 0;
    if (helper->created_by != process) helper->state = NO_THREAD, helper->created_by = process;
    return 1;
}

static void end_thread(struct helper *helper) {
    if (helper->state == NO_THREAD) return;
    helper->state = ENDED;
    wake(&helper->state);
    pthread_join(helper->thread, NULL);
    helper->state = NO_THREAD;
}

/* Wakes a borrowed helper, or else gives it a new thread. Returns 0 if the system refuses one. */
static int rouse(struct helper *helper) {
    if (change(&helper->state, ASLEEP, READY)) {
        wake(&helper->state);
        return 1;
    }
    end_thread(helper);
    helper->state = READY;
    if (pthread_create && !pthread_create(&helper->thread, NULL, serve, helper)) return 1;
    helper->state = NO_THREAD;
    return 0;
}

/* Where threads cannot sleep, they last for one call. */
static void give_back(struct helper *helper) {
    if (has_system_calls()) change(&helper->state, READY, ASLEEP);
    else end_thread(helper);
    helper->borrowed_by = 0;
}

/* Ends every helper that is not in the middle of a call. */
static void stop_helpers(void) {
    for (struct helper *helper = helpers; helper < helpers + LENGTH(helpers); helper++) {
        if (helper->state == NO_THREAD || !borrow(helper, process_id())) continue;
        end_thread(helper);
        helper->borrowed_by = 0;
    }
}
