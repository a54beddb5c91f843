/* The public functions of a model's library: they pick an instruction set, call its generated
 * kernels in order, and copy the results out of the workspace. */
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "cpu.h"

#define EXPORT __attribute__((visibility("default")))
#define LENGTH(array) (int)(sizeof(array) / sizeof(*(array)))

enum { OK, BAD_ARGUMENT, UNSUPPORTED_CPU };
enum { WHOLE = 1 << 16, ALIGNMENT = 64 };

typedef void kernel(const uint8_t *tables, uint8_t *workspace, const uint8_t *rgb, int32_t scratch,
                    int32_t begin, int32_t end);
struct step { const char *name; int32_t tables; };
struct instruction_set { const char *name; int (*is_usable)(void); kernel *const *kernels; };

__asm__(".section .rodata\n.balign 64\ntables:\n.incbin \"tables.bin\"\n.text\n");
extern const uint8_t tables[] __attribute__((visibility("hidden")));

#include "model.h"
#define STEP_COUNT LENGTH(steps)
#include "helpers.h"
#include "threads.h"

static const struct instruction_set *_Atomic chosen;

static const struct instruction_set *current(void) {
    for (int number = 0; !chosen && number < LENGTH(instruction_sets); number++)
        if (instruction_sets[number].is_usable()) chosen = &instruction_sets[number];
    return chosen;
}

static int same_text(const char *first, const char *second) {
    while (*first && *first == *second) first++, second++;
    return *first == *second;
}

static int run_steps(int first, int stop, const uint8_t *rgb, uint8_t *workspace, int threads) {
    if (!rgb || !workspace || (uintptr_t)workspace % ALIGNMENT) return BAD_ARGUMENT;
    if (threads < 1 || threads > MAX_THREADS) return BAD_ARGUMENT;
    const struct instruction_set *set = current();
    if (!set) return UNSUPPORTED_CPU;
    if (threads > 1) run_fastest(set->kernels, rgb, workspace, threads);
    else run_alone(set->kernels, first, stop, rgb, workspace);
    return OK;
}

static void copy_floats(float *restrict to, const uint8_t *restrict from, int count, int stride) {
    for (int number = 0; number < count; number++) to[number] = ((const float *)from)[number * stride];
}

EXPORT int PUBLIC(input_width)(void) { return INPUT_WIDTH; }
EXPORT int PUBLIC(input_height)(void) { return INPUT_HEIGHT; }
EXPORT size_t PUBLIC(workspace_bytes)(void) { return ARENA_BYTES + SCRATCH_BYTES; }

EXPORT size_t PUBLIC(threads_workspace_bytes)(int threads) {
    return ARENA_BYTES + (size_t)SCRATCH_BYTES * (threads > 1 ? threads : 1);
}

/* It also runs when the library is unloaded, since no thread may outlive its code. */
EXPORT __attribute__((destructor)) void PUBLIC(stop_threads)(void) { stop_helpers(); }

#ifndef SCORES_COUNT
#define SCORES_COUNT 0
#define SCORES_OFFSET 0
#endif
EXPORT int PUBLIC(score_count)(void) { return SCORES_COUNT; }

#ifdef MASK_OFFSET
EXPORT int PUBLIC(run_mask_threads)(const uint8_t *rgb, float *mask, void *workspace, int threads) {
    int status = mask ? run_steps(0, STEP_COUNT, rgb, workspace, threads) : BAD_ARGUMENT;
    for (int y = 0; !status && y < MASK_HEIGHT; y++) {
        const uint8_t *row = (uint8_t *)workspace + MASK_OFFSET + y * MASK_ROW_BYTES;
        copy_floats(mask + y * MASK_WIDTH, row, MASK_WIDTH, 4);
    }
    return status;
}

EXPORT int PUBLIC(run_mask)(const uint8_t *rgb, float *mask, void *workspace) {
    return PUBLIC(run_mask_threads)(rgb, mask, workspace, 1);
}
#else
#define MASK_WIDTH 0
#define MASK_HEIGHT 0

EXPORT int PUBLIC(run_threads)(const uint8_t *rgb, float *corners, float *scores, void *workspace,
                               int threads) {
    int status = corners ? run_steps(0, STEP_COUNT, rgb, workspace, threads) : BAD_ARGUMENT;
    if (status) return status;
    copy_floats(corners, (uint8_t *)workspace + CORNERS_OFFSET, CORNERS_COUNT, 1);
    if (scores) copy_floats(scores, (uint8_t *)workspace + SCORES_OFFSET, SCORES_COUNT, 1);
    return OK;
}

EXPORT int PUBLIC(run)(const uint8_t *rgb, float *corners, float *scores, void *workspace) {
    return PUBLIC(run_threads)(rgb, corners, scores, workspace, 1);
}
#endif

EXPORT int PUBLIC(mask_width)(void) { return MASK_WIDTH; }
EXPORT int PUBLIC(mask_height)(void) { return MASK_HEIGHT; }

EXPORT const char *PUBLIC(instruction_set)(void) { return current() ? current()->name : ""; }

EXPORT int PUBLIC(use_instruction_set)(const char *name) {
    for (int number = 0; name && number < LENGTH(instruction_sets); number++) {
        const struct instruction_set *set = &instruction_sets[number];
        if (!same_text(set->name, name)) continue;
        if (!set->is_usable()) return UNSUPPORTED_CPU;
        chosen = set;
        return OK;
    }
    return BAD_ARGUMENT;
}

EXPORT int PUBLIC(step_count)(void) { return STEP_COUNT; }

EXPORT const char *PUBLIC(step_name)(int step) {
    return step >= 0 && step < STEP_COUNT ? steps[step].name : NULL;
}

EXPORT int PUBLIC(run_step)(int step, const uint8_t *rgb, void *workspace) {
    if (step < 0 || step >= STEP_COUNT) return BAD_ARGUMENT;
    return run_steps(step, step + 1, rgb, workspace, 1);
}
