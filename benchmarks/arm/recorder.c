/* A QEMU plugin that records which code runs between pairs of getppid calls.
 *
 * QEMU translates and runs code in pieces. This writes two files in the current folder:
 *     pieces.txt   a line for each piece, with its instructions as numbers
 *     order.bin    as int32, the line number of each piece that ran, and -1 after each recording
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

/* The part of QEMU 10's qemu-plugin.h that is needed. */
int qemu_plugin_version = 4;
size_t qemu_plugin_tb_n_insns(const void *piece);
void *qemu_plugin_tb_get_insn(const void *piece, size_t index);
size_t qemu_plugin_insn_data(const void *instruction, void *bytes, size_t size);
void qemu_plugin_register_vcpu_tb_exec_cb(void *piece, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, void *));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, void (*)(uint64_t, unsigned, int64_t));

enum { GETPPID = 173 };

static FILE *pieces, *order;
static intptr_t piece_count;
static int recording;

static void append(int32_t number) { fwrite(&number, sizeof number, 1, order); }

static void on_run(unsigned thread, void *number) {
    if (!recording) return;
    if (thread) {
        fprintf(stderr, "A second thread ran during a recording.\n");
        _Exit(1);
    }
    append((intptr_t)number);
}

static void on_translation(uint64_t plugin, void *piece) {
    for (size_t index = 0; index < qemu_plugin_tb_n_insns(piece); index++) {
        uint32_t code;
        qemu_plugin_insn_data(qemu_plugin_tb_get_insn(piece, index), &code, sizeof code);
        fprintf(pieces, "%u ", code);
    }
    fputc('\n', pieces);
    qemu_plugin_register_vcpu_tb_exec_cb(piece, on_run, 0, (void *)piece_count++);
}

static void on_system_call(uint64_t plugin, unsigned thread, int64_t number) {
    if (number != GETPPID) return;
    recording = !recording;
    if (!recording) {
        append(-1);
        fflush(NULL);
    }
}

int qemu_plugin_install(uint64_t plugin, const void *information, int count, char **arguments) {
    pieces = fopen("pieces.txt", "w");
    order = fopen("order.bin", "wb");
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(plugin, on_system_call);
    return !pieces || !order;
}
