// Preloaded into every process of a launch. It starts the one that will run the page again, under Valgrind.
// A browser starts that process itself, and all of a browser is too slow there.
//
// JITCOST_DIVERT names a file, and while that exists a process is diverted if it runs the program on its first line,
// with an argument that ends with its second. The other lines are the command that goes before the program.
#define _GNU_SOURCE
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind.h>

#define MAX_WORDS 32

static int ends_with(const char* text, const char* end) {
  return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

__attribute__((constructor)) static void divert(int count, char** arguments) {
  static char text[4 * PATH_MAX], program[PATH_MAX];
  const char* path = getenv("JITCOST_DIVERT");
  FILE* file = path && !RUNNING_ON_VALGRIND ? fopen(path, "re") : NULL;
  if (!file) return;
  size_t size = fread(text, 1, sizeof text - 1, file);
  fclose(file);
  if (!size || readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;
  char *rest, *chosen = strtok_r(text, "\n", &rest), *sign = strtok_r(NULL, "\n", &rest);
  char* command[MAX_WORDS + count + 1];
  int wanted = 0, words = 0;
  for (int i = 1; i < count; i++) wanted |= ends_with(arguments[i], sign);
  if (!wanted || strcmp(program, chosen)) return;
  while (words < MAX_WORDS && (command[words] = strtok_r(NULL, "\n", &rest))) words++;
  command[words] = program;
  memcpy(command + words + 1, arguments + 1, count * sizeof *arguments);
  execv(command[0], command);
  perror(command[0]);
  _exit(127);
}
