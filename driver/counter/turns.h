// What tool.c calls in turns.c: once the options are read, and around each system call.
extern Bool turns_taken;  // Not while a browser's process starts, which would only take longer.
void turns_begin(void);
void turns_before_call(ThreadId thread, UInt number, const UWord* arguments);
void turns_after_call(ThreadId thread, UInt number, const UWord* arguments, SysRes result);
