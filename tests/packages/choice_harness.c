/* Prints a line for each cycle of threads.h, with "T" for a call by a team and "a" for one alone. */
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

#define LENGTH(array) (int)(sizeof(array) / sizeof(*(array)))
enum { WHOLE = 1 << 16, STEP_COUNT = 1, ARENA_BYTES = 0, SCRATCH_BYTES = 0 };
typedef void kernel(const uint8_t *, uint8_t *, const uint8_t *, int32_t, int32_t, int32_t);
static const uint8_t tables[1];
static const struct { int tables; } steps[1];
static uint32_t now = -1000, team_cost; /* The clock soon wraps around. */

#include "cpu.h"
#include "helpers.h"
#define microseconds() now
#include "threads.h"

static void step(const uint8_t *tables, uint8_t *workspace, const uint8_t *rgb, int32_t scratch,
                 int32_t begin, int32_t end) {
    if (begin) return;
    putchar(end == WHOLE ? 'a' : 'T');
    now += end == WHOLE ? 100 : team_cost;
}

int main(void) {
    for (int cycle = 0; cycle < 4; cycle++, putchar('\n'))
        for (int call = 0; call < CYCLE_CALLS; call++) {
            const int is_interrupted = call % 7 == 0;
            team_cost = is_interrupted ? 5000 : cycle == 1 || (cycle == 3 && call < 20) ? 60 : 110;
            run_fastest((kernel *const[]){step}, NULL, NULL, 2);
        }
}
