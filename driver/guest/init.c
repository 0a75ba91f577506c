/* A guest's only process at boot. It is small because under an emulator even a shell costs seconds.
 *
 * It takes one command on each line of the second serial port: words in hexadecimal, so that they
 * can hold anything. It answers as the engines' harness does. The first port is the kernel's
 * console.
 *
 * A function here that returns an int returns 0 for success, and otherwise leaves errno set. */
#define _GNU_SOURCE
#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

enum { MOST_WORDS = 64, HYPERVISOR_LEAF = 0x40000000, SIGNATURE_BYTES = 12 };
static FILE *answers;

/* Writes text as a JSON string. */
static void quote(const char *text, long size) {
    fputc('"', answers);
    for (long i = 0; i < size; i++) {
        unsigned char byte = text[i];
        int is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
        if (is_plain) {
            fputc(byte, answers);
        } else {
            fprintf(answers, "\\u%04x", byte);
        }
    }
    fputc('"', answers);
}

static void begin_answer(void) { fputs("\njitcost:{\"result\":", answers); }

static void end_answer(void) {
    fputs("}\n", answers);
    fflush(answers);
}

/* Answers null for success, or else the system's words for the failure. */
static void outcome(int failed) {
    const char *cause = strerror(errno);
    begin_answer();
    if (failed) {
        quote(cause, strlen(cause));
    } else {
        fputs("null", answers);
    }
    end_answer();
}

/* Adds words to a JSON list that has an element already. */
static void append_words(char **words) {
    for (; *words; words++) {
        fputc(',', answers);
        quote(*words, strlen(*words));
    }
}

/* Sends the hypervisor's signature, and then every word of the boot line that the kernel did not
 * know and passed on. */
static void greet(char **arguments, char **variables) {
    unsigned leaf[4];
    __cpuid(HYPERVISOR_LEAF, leaf[0], leaf[1], leaf[2], leaf[3]);
    const char *signature = (char *)(leaf + 1);
    begin_answer();
    fputc('[', answers);
    quote(signature, strnlen(signature, SIGNATURE_BYTES));
    append_words(arguments + 1);
    append_words(variables);
    fputc(']', answers);
    end_answer();
}

/* Answers with the start of each file that matches a pattern, by its path. */
static void read_files(char **patterns) {
    static char text[4096];
    glob_t matches = {0};
    for (int i = 0; patterns[i]; i++) glob(patterns[i], i ? GLOB_APPEND : 0, 0, &matches);
    begin_answer();
    fputc('{', answers);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        int file = open(matches.gl_pathv[i], O_RDONLY);
        long size = read(file, text, sizeof text);
        close(file);
        if (i) fputc(',', answers);
        quote(matches.gl_pathv[i], strlen(matches.gl_pathv[i]));
        fputc(':', answers);
        quote(text, size < 0 ? 0 : size);
    }
    fputc('}', answers);
    end_answer();
    globfree(&matches);
}

/* Runs a program. Its stdout comes before the answer, which is its wait status. Its stderr is the
 * console. */
static void run(char **argv) {
    int status;
    int child = fork();
    if (!child) {
        dup2(open("/dev/null", O_RDONLY), 0);
        dup2(fileno(answers), 1);
        execv(argv[0], argv);
        perror(argv[0]);
        _exit(127);
    }
    while (wait(&status) != child) continue;
    tcdrain(2);
    begin_answer();
    fprintf(answers, "%d", status);
    end_answer();
}

static int load_module(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    return syscall(SYS_finit_module, file, "", 0) && errno != EEXIST;
}

/* While it counts, QEMU before 8.1 turns to another CPU only at a pause instruction, and the kernel
 * waits for a new CPU without one. So such a guest boots with one CPU, and a child pauses while the
 * others are started. */
static int start_cpus(void) {
    glob_t matches = {0};
    int failed = 0;
    int child = fork();
    for (volatile unsigned turns = 0; !child; turns++)
        if (turns % 4096 == 0) __builtin_ia32_pause();
    glob("/sys/devices/system/cpu/cpu[1-9]*/online", 0, 0, &matches);
    for (size_t i = 0; i < matches.gl_pathc && !failed; i++) {
        int online = open(matches.gl_pathv[i], O_WRONLY);
        failed = write(online, "1", 1) < 0;
    }
    kill(child, SIGKILL);
    waitpid(child, 0, 0);
    return failed;
}

static int mount_at(const char *source, const char *place, const char *type, int flags,
                    const char *options) {
    mkdir(place, 0755);
    return mount(source, place, type, flags, options);
}

/* Puts one entry of the host's /tmp into the guest's. */
static int share_entry(const char *source) {
    const char *place = source + strlen("/host");
    char target[4096] = {0};
    struct stat entry;
    if (lstat(source, &entry)) return 0;
    if (S_ISLNK(entry.st_mode) && readlink(source, target, sizeof target - 1) > 0) {
        return symlink(target, place);
    }
    if (S_ISREG(entry.st_mode)) close(creat(place, 0));
    if (S_ISREG(entry.st_mode) || S_ISDIR(entry.st_mode)) mount_at(source, place, 0, MS_BIND, 0);
    return 0;
}

/* Gives the guest a /tmp that it can write to, in which the host's entries stay in sight. */
static int share_tmp(void) {
    glob_t matches = {0};
    if (mount_at("tmpfs", "/tmp", "tmpfs", 0, 0)) return 1;
    glob("/host/tmp/{*,.[!.]*}", GLOB_BRACE, 0, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        if (share_entry(matches.gl_pathv[i])) return 1;
    }
    return mount("/tmp", "/host/tmp", 0, MS_MOVE, 0);
}

static int complete_dev(void) {
    mount_at("devpts", "/dev/pts", "devpts", 0, 0);
    if (symlink("/proc/self/fd", "/dev/fd")) return 1;
    if (symlink("fd/0", "/dev/stdin")) return 1;
    if (symlink("fd/1", "/dev/stdout")) return 1;
    if (symlink("fd/2", "/dev/stderr")) return 1;
    return mount_at("tmpfs", "/dev/shm", "tmpfs", 0, 0);
}

/* Puts the guest's own file systems over those of the host. */
static int move_mounts(void) {
    if (mount("/dev", "/host/dev", 0, MS_MOVE, 0)) return 1;
    if (mount("/proc", "/host/proc", 0, MS_MOVE, 0)) return 1;
    if (mount("/sys", "/host/sys", 0, MS_MOVE, 0)) return 1;
    return mount("/run", "/host/run", 0, MS_BIND | MS_REC, 0);
}

/* Makes the host's files the root. A plain chroot would keep a browser's sandbox from starting. */
static int enter(void) {
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &loopback);
    if (complete_dev() || share_tmp() || move_mounts()) return 1;
    return chdir("/host") || mount(".", "/", 0, MS_MOVE, 0) || chroot(".");
}

static void obey(char **words) {
    if (!strcmp(words[0], "read")) read_files(words + 1);
    if (!strcmp(words[0], "run")) run(words + 1);
    if (!strcmp(words[0], "module")) outcome(load_module(words[1]));
    if (!strcmp(words[0], "mount"))
        outcome(mount_at(words[1], words[2], words[3], atoi(words[4]), words[5]));
    if (!strcmp(words[0], "cpus")) outcome(start_cpus());
    if (!strcmp(words[0], "enter")) outcome(enter());
}

/* Decodes a line in place, and points `words` at its words. Each word ends with a space. */
static void decode(char *line, char **words) {
    int count = 0;
    for (char *from = line, *to = line; *from != '\n' && count < MOST_WORDS; from++) {
        words[count++] = to;
        for (; *from != ' '; from += 2) {
            char digits[] = {from[0], from[1], 0};
            *to++ = strtol(digits, 0, 16);
        }
        *to++ = 0;
    }
    words[count] = 0;
}

/* Ends the boot if something failed, and says on the console what the kernel lacks. */
static void need(int failed, const char *what) {
    if (!failed) return;
    fprintf(stderr, "jitcost: this kernel lacks %s: %s\n", what, strerror(errno));
    tcdrain(2);
    exit(1);
}

int main(int count, char **arguments, char **variables) {
    struct termios mode;
    char *line = 0;
    char *words[MOST_WORDS + 1];
    size_t size = 0;
    need(mount_at("devtmpfs", "/dev", "devtmpfs", 0, 0), "devtmpfs (CONFIG_DEVTMPFS)");
    need(mount_at("proc", "/proc", "proc", 0, 0), "procfs (CONFIG_PROC_FS)");
    need(mount_at("sysfs", "/sys", "sysfs", 0, 0), "sysfs (CONFIG_SYSFS)");
    int port = open("/dev/ttyS1", O_RDWR | O_NOCTTY | O_CLOEXEC);
    need(port < 0 || tcgetattr(port, &mode),
         "a driver for the second serial port (CONFIG_SERIAL_8250)");
    cfmakeraw(&mode);
    cfsetspeed(&mode, B115200);
    tcsetattr(port, TCSANOW, &mode);
    FILE *commands = fdopen(port, "r");
    answers = fdopen(port, "w");
    greet(arguments, variables);
    while (getline(&line, &size, commands) > 0) {
        decode(line, words);
        obey(words);
    }
}
