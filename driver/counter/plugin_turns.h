// What plugin.c tells plugin_turns.c. Include qemu.h first.
void turns_begin(PluginId plugin);
// From this call on, the main thread waits for those that it wakes.
void turns_take(void);
void turns_before_call(Cpu cpu, int64_t number, uint64_t second_argument);
void turns_after_call(PluginId plugin, Cpu cpu, int64_t number, int64_t result);
