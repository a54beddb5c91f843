/* A QEMU plugin that prints, at each system call, its number and the instructions executed so far.
   The runner reads the clock around all that it times, so those calls bracket the counts. */
#include <stddef.h>
#include <stdint.h>

int dprintf(int file, const char *format, ...);
size_t qemu_plugin_tb_n_insns(void *block);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void *callback, int flags, size_t data);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, void *callback);

int qemu_plugin_version = PLUGIN_VERSION;
static unsigned long long executed;

static void on_execution(unsigned cpu, size_t instructions) { executed += instructions; }

static void on_translation(uint64_t plugin, void *block) {
  qemu_plugin_register_vcpu_tb_exec_cb(block, on_execution, 0, qemu_plugin_tb_n_insns(block));
}

static void on_system_call(uint64_t plugin, unsigned cpu, int64_t number) {
  dprintf(2, "call %d after %llu\n", (int)number, executed);
}

int qemu_plugin_install(uint64_t plugin, const void *qemu, int count, char **arguments) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(plugin, on_system_call);
  return 0;
}
