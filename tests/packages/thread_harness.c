/* Loads a library with the system's loader, and takes its threads through one scenario.
 *
 *     thread_harness LIBRARY SCENARIO */
#include <assert.h>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 3, FLOATS = 1 << 16 };
static void *library;
static int (*run_threads)(const void *, float *, float *, void *, int);
static unsigned char rgb[1 << 16];
static float expected[FLOATS];
static size_t score_bytes, workspace_bytes;

static void run(int threads, int calls) {
    float corners[8], *scores = malloc(score_bytes);
    void *workspace = aligned_alloc(64, workspace_bytes);
    while (calls--) {
        memset(workspace, calls, workspace_bytes);
        assert(run_threads(rgb, corners, scores, workspace, threads) == 0);
        if (threads == 1) memcpy(expected, scores, score_bytes);
        assert(!memcmp(scores, expected, score_bytes));
    }
    free(scores), free(workspace);
}

static void load(const char *path) {
    assert((library = dlopen(path, RTLD_NOW)));
    run_threads = dlsym(library, "ldrnet_run_threads");
    workspace_bytes = ((size_t (*)(int))dlsym(library, "ldrnet_threads_workspace_bytes"))(16);
    score_bytes = sizeof(float) * ((int (*)(void))dlsym(library, "ldrnet_score_count"))();
    assert(score_bytes <= sizeof expected);
}

static int other_threads(void) {
    int count = -3; /* ".", ".." and this thread */
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

/* A thread stays listed for a moment after it has been joined. */
static void await_no_threads(int milliseconds) {
    while (other_threads()) assert(milliseconds--), usleep(1000);
}

static void *call_often(void *unused) {
    run(8, 140);
    return NULL;
}

int main(int count, char **arguments) {
    const char *path = arguments[1], *scenario = arguments[2];
    for (size_t at = 0; at < sizeof rgb; at++) rgb[at] = rand();
    load(path);
    run(1, 1);
    assert(other_threads() == 0);
    run(THREADS, 2);
    assert(other_threads() == THREADS - 1);

    if (!strcmp(scenario, "idle")) {
        const clock_t before = clock();
        await_no_threads(20000);
        assert(clock() - before < CLOCKS_PER_SEC / 4);
        run(THREADS, 1);
        assert(other_threads() == THREADS - 1);
    } else if (!strcmp(scenario, "stop")) {
        ((void (*)(void))dlsym(library, "ldrnet_stop_threads"))();
        await_no_threads(500);
        run(THREADS, 1);
        assert(other_threads() == THREADS - 1);
    } else if (!strcmp(scenario, "unload")) {
        for (int time = 0; time < 20; time++) {
            assert(!dlclose(library) && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
            await_no_threads(500);
            load(path);
            run(THREADS, 1);
        }
    } else if (!strcmp(scenario, "callers")) {
        pthread_t callers[4];
        for (int number = 0; number < 4; number++) pthread_create(&callers[number], NULL, call_often, NULL);
        for (int number = 0; number < 4; number++) pthread_join(callers[number], NULL);
        assert(!dlclose(library));
        await_no_threads(500);
    } else if (!strcmp(scenario, "fork")) {
        /* Some children are made in the middle of another thread's call. Half only exit. */
        pthread_t caller;
        pthread_create(&caller, NULL, call_often, NULL);
        for (int child = 0, status; child < 20; child++) {
            if (!fork()) {
                if (child % 2) run(2, 1), assert(other_threads() == 1);
                exit(0);
            }
            assert(wait(&status) > 0 && status == 0);
        }
        pthread_join(caller, NULL);
    } else {
        return 2;
    }
    return 0;
}
