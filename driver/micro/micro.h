/* Timing loops only: nothing here reads memory that it was not given. */
#include <stdint.h>

struct benchmark {
    const char *name;
    const char *group;
    int cpus; /* How many CPUs it needs. */
    /* Does `count` operations. Sequences are timed whole; the others call start() and stop()
     * themselves. */
    void (*run)(long count);
};

/* Each table ends with an entry that has no name. */
extern const struct benchmark sequences[], crossings[];

/* The stopwatch adds up every stretch between these two. */
void start(void);
void stop(void);
/* Adds to the stopwatch a result that is not a stretch of this thread's time. */
void add_nanoseconds(int64_t nanoseconds);
/* Returns the monotonic clock in nanoseconds. */
int64_t now(void);
/* Returns the time stamp counter, or 0 where there is none. */
uint64_t tsc(void);
/* Returns the median, and leaves the values sorted. */
double median(double *values, int count);

/* Moves this thread to the first (0) or second (1) of its CPUs. */
void move_to(int cpu);
/* Returns `result`, unless it is negative: then the program fails, naming `what`. */
long checked(long result, const char *what);

/* Each prints its figures, and returns an exit code. */
int time_step(const char *name);
int time_predictor(void);
