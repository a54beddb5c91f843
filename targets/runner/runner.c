/* Runs and times a shipped library on a device. It answers the requests that
   ldrdeploy/devices/protocol.py describes until standard input ends, and writes no file.

       runner LIBRARY PREFIX INSTRUCTION_SET      an empty instruction set lets the library choose
       runner FOLDER                              locks FOLDER for as long as it lives */
#include "system.h"
#include "loader.h"

enum { OPEN = 1, INFER, TIME, PROFILE, MEMORY, LOCK, NAME_BYTES = 64, MAGIC = 0x3152444c };
typedef struct { uint32_t operation, patience, count, period; } Request;
typedef struct { uint32_t frame_bytes, floats[2], threads; uint8_t cpus[128]; } Opening;

static char **arguments;
static Opening opening;
static uint8_t *frame;
static float *outputs;
static void *workspace, *entry;
static uint64_t resident_before;
static int gives_mask;

static void receive(void *into, size_t bytes) {
  for (long got; bytes; bytes -= got, into += got)
    if ((got = SYSTEM(SYS_READ, 0, into, bytes)) <= 0) SYSTEM(SYS_EXIT_GROUP, 0);
}

static void send(const void *from, size_t bytes) {
  for (long put; bytes; bytes -= put, from += put)
    if ((put = SYSTEM(SYS_WRITE, 1, from, bytes)) <= 0) SYSTEM(SYS_EXIT_GROUP, 1);
}

static void reply(const void *payload, size_t bytes) {
  uint32_t low = 1, high = 0; /* Adler-32 */
  for (size_t i = 0; i < bytes; i++) {
    low = (low + ((uint8_t *)payload)[i]) % 65521;
    high = (high + low) % 65521;
  }
  uint32_t header[] = {MAGIC, bytes, high << 16 | low};
  send(header, sizeof header);
  send(payload, bytes);
}

static void *scratch(size_t bytes) {
  static void *memory;
  static size_t capacity;
  if (bytes > capacity) memory = allocate(capacity = 2 * bytes);
  return memory;
}

/* Memory that ends where a page that faults begins, and has another before its first page. */
static void *guarded(size_t bytes) {
  size_t page = auxiliary_value(PAGE_SIZE_KEY), whole = (bytes + !bytes + page - 1) & -page;
  char *first = (char *)map(NULL, whole + 2 * page, 0, ANONYMOUS, -1, 0) + page;
  return (char *)map(first, whole, READABLE | WRITABLE, ANONYMOUS | FIXED, -1, 0) + whole - bytes;
}

static void *function(const char *name) {
  void *found = find(arguments[2], name);
  if (!found) fail("the library has no function ending in ", name);
  return found;
}

static void copy_name(void *into, const char *name) {
  for (int i = 0; i < NAME_BYTES; i++) ((char *)into)[i] = *name ? *name++ : 0;
}

static uint64_t memory_bytes(const char *field) {
  static char status[4096];
  uint32_t kilobytes = 0;
  SYSTEM(SYS_READ, open_file("/proc/self/status"), status, sizeof status - 1);
  for (const char *at = status, *value; *at; at++)
    for (value = after(at, field); value && *value != '\n'; value++)
      if (*value >= '0' && *value <= '9') kilobytes = kilobytes * 10 + *value - '0';
  return kilobytes * 1024ULL;
}

static void open_library(void) {
  receive(&opening, sizeof opening);
  int pinned = 0, threads = opening.threads;
  for (size_t i = 0; i < sizeof opening.cpus; i++) pinned |= opening.cpus[i];
  if (pinned && SYSTEM(SYS_AFFINITY, 0, sizeof opening.cpus, opening.cpus))
    fail("the cores of this cluster are offline or not allowed", "");
  frame = guarded(opening.frame_bytes);
  outputs = allocate(8 + 4 * (opening.floats[0] + opening.floats[1])) + 8;
  resident_before = memory_bytes("VmRSS:");

  uint64_t *answer = scratch(8 + NAME_BYTES), began = now();
  load(arguments[1]);
  if (*arguments[3] && ((int (*)(char *))function("_use_instruction_set"))(arguments[3]))
    fail("this CPU or library lacks the instruction set ", arguments[3]);
  gives_mask = !find(arguments[2], "_run");
  if (threads > 1) entry = function(gives_mask ? "_run_mask_threads" : "_run_threads");
  else entry = function(gives_mask ? "_run_mask" : "_run");
  void *sizer = function(threads > 1 ? "_threads_workspace_bytes" : "_workspace_bytes");
  workspace = guarded((((size_t (*)(int))sizer)(threads) + 63) & -64);
  answer[0] = now() - began;
  copy_name(answer + 1, ((char *(*)(void))function("_instruction_set"))());
  reply(answer, 8 + NAME_BYTES);
}

/* The entry points for one thread ignore the last argument, which every ABI here allows. */
static uint64_t run(void) {
  int (*corners)(void *, float *, float *, void *, int) = entry;
  int (*mask)(void *, float *, void *, int) = entry;
  float *scores = outputs + opening.floats[0];
  uint64_t began = now();
  int status = gives_mask ? mask(frame, outputs, workspace, opening.threads)
                          : corners(frame, outputs, scores, workspace, opening.threads);
  uint64_t took = now() - began;
  if (status) fail("the library reported a failure", "");
  return took;
}

static void infer(void) {
  receive(frame, opening.frame_bytes);
  uint64_t *answer = (uint64_t *)outputs - 1;
  *answer = run();
  reply(answer, 8 + 4 * (opening.floats[0] + opening.floats[1]));
}

static void time_runs(uint32_t count, long period) {
  uint64_t *times = scratch(8 * count);
  Moment due;
  SYSTEM(SYS_CLOCK, MONOTONIC, &due);
  for (uint32_t i = 0; i < count; i++) {
    if ((due.nanoseconds += period) >= 1000000000) due.nanoseconds -= 1000000000, due.seconds++;
    if (period) SYSTEM(SYS_SLEEP, MONOTONIC, 1, &due);
    times[i] = run();
  }
  reply(times, 8 * count);
}

static void profile(uint32_t count) {
  int steps = ((int (*)(void))function("_step_count"))();
  char *(*step_name)(int) = function("_step_name");
  int (*run_step)(int, void *, void *) = function("_run_step");
  size_t row = NAME_BYTES / 8 + count;
  uint64_t *table = scratch(8 * row * steps);
  for (int step = 0; step < steps; step++) copy_name(table + step * row, step_name(step));
  for (uint32_t i = 0; i < count; i++)
    for (int step = 0; step < steps; step++) {
      uint64_t began = now();
      run_step(step, frame, workspace);
      table[step * row + NAME_BYTES / 8 + i] = now() - began;
    }
  reply(table, 8 * row * steps);
}

/* A runner that hangs is ended by the kernel, even after the host has lost sight of it. */
static void die_after(long seconds) {
  static long timer[4];
  timer[2] = seconds;
  SYSTEM(SYS_SETITIMER, 0, timer);
}

void start(size_t *stack) {
  static long lock;
  arguments = (char **)stack + 1;
  for (auxiliary = stack + stack[0] + 2; *auxiliary++;) {}
  for (Request request;; die_after(0)) {
    receive(&request, sizeof request);
    die_after(request.patience);
    if (request.operation == OPEN) open_library();
    else if (request.operation == INFER) infer();
    else if (request.operation == TIME) time_runs(request.count, request.period);
    else if (request.operation == PROFILE) profile(request.count);
    else if (request.operation == MEMORY) reply(&(uint64_t){memory_bytes("VmHWM:") - resident_before}, 8);
    else if (request.operation == LOCK) {
      if (!lock) lock = open_file(arguments[1]);
      reply(&(uint64_t){!SYSTEM(SYS_FLOCK, lock, 6 /* exclusive, without waiting */)}, 8);
    } else fail("the request was garbled", "");
  }
}
