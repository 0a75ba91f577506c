/* Two workloads that make a guest exit to its hypervisor, after the small-file and large-file
 * benchmarks of the log-structured file system. They take the place of micro's tables, under the
 * same main(). */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "../micro/micro.h"

#define DISK "/run/disk"
enum { SMALL = 1024, CHUNK = 1 << 20 };
static char buffer[CHUNK];

/* Fails unless a read or a write moved all of its bytes. */
static void require_whole(long moved, long size, const char *what) {
    checked(moved == size ? 0 : -1, what);
}

/* Writes a file to the disk, and then drops it from the guest's cache, so that reading has to go to
 * the disk too. */
static void write_file(const char *path, long size, long pieces) {
    int file = checked(open(path, O_WRONLY | O_CREAT | O_EXCL, 0600), path);
    while (pieces--) require_whole(write(file, buffer, size), size, "write");
    checked(fsync(file), "fsync");
    checked(-posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED), "posix_fadvise");
    close(file);
}

static void read_and_remove(const char *path, long size, long pieces) {
    int file = checked(open(path, O_RDONLY), path);
    while (pieces--) require_whole(read(file, buffer, size), size, "read");
    close(file);
    checked(unlink(path), "unlink");
}

static const char *path_of(long number) {
    static char path[64];
    snprintf(path, sizeof path, DISK "/%ld", number);
    return path;
}

static void files(long count, long size, long pieces) {
    start();
    for (long i = 0; i < count; i++) write_file(path_of(i), size, pieces);
    for (long i = 0; i < count; i++) read_and_remove(path_of(i), size, pieces);
    sync();
    stop();
}

/* One operation is one file of 1 KiB. */
static void small_files(long count) { files(count, SMALL, 1); }

/* One operation is 1 MiB of the file. */
static void large_file(long count) { files(1, CHUNK, count); }

const struct benchmark sequences[] = {{0, 0, 0, 0}};
const struct benchmark crossings[] = {
    {"small-files", "disk", 1, small_files},
    {"large-file", "disk", 1, large_file},
    {0, 0, 0, 0},
};
