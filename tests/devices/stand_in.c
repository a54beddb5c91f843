/* A library with the shipped API, whose speed and faults the tests choose with -D flags.
   Its corners are the frame's first 8 bytes over 255, plus SHIFT. */
#include <stddef.h>
#include <stdint.h>
#ifndef WORK
#define WORK 20000
#endif
#ifndef SHIFT
#define SHIFT 0
#endif
#ifndef FAULT
#define FAULT
#endif
#pragma GCC visibility push(default)

unsigned long getauxval(unsigned long key);
__attribute__((weak)) int pthread_create(size_t *, void *, void *(*)(void *), void *);
__attribute__((weak)) int pthread_join(size_t, void **);

static const char *const steps[] = {"first", "second"};
static const char *chosen = "plain";
static int calls;

static void *spin(void *done) {
  uint32_t value = 1;
  for (int i = 0; i < WORK; i++) {
    value = value * 1664525 + 1013904223;
    __asm__ volatile("" : "+r"(value));
  }
  *(int *)done = 1;
  return NULL;
}

size_t ldrnet_workspace_bytes(void) { return 1 << 20; }
size_t ldrnet_threads_workspace_bytes(int threads) { return threads << 20; }
const char *ldrnet_instruction_set(void) { return getauxval(6) >= 4096 ? chosen : "no auxv"; }
int ldrnet_step_count(void) { return 2; }
const char *ldrnet_step_name(int step) { return steps[step]; }

int ldrnet_use_instruction_set(const char *name) {
  if (*name == 'f') chosen = "forced";
  return *name != 'f';
}

int ldrnet_run_step(int step, const uint8_t *rgb, void *workspace) {
  for (int i = 0; i <= step; i++) spin(workspace);
  return 0;
}

int ldrnet_run(const uint8_t *rgb, float *corners, float *scores, void *workspace) {
  if (!calls++)
    for (int i = 0; i < 1 << 20; i += 4096) ((volatile char *)workspace)[i] = 1;
  for (int step = 0; step < 2; step++) ldrnet_run_step(step, rgb, workspace);
  for (int i = 0; i < 8; i++) corners[i] = rgb[i] * (1 / 255.f) + SHIFT;
  scores[0] = 0, scores[1] = 1;
  FAULT;
  return 0;
}

int ldrnet_run_threads(const uint8_t *rgb, float *corners, float *scores, void *workspace, int threads) {
  size_t handles[8];
  int done[8];
  for (int i = 1; i < threads; i++) done[i] = 0, pthread_create(handles + i, NULL, spin, done + i);
  ldrnet_run(rgb, corners, scores, workspace);
  for (int i = 1; i < threads; i++) pthread_join(handles[i], NULL), scores[1] += done[i];
  return 0;
}
