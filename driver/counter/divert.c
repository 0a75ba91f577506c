// Preloaded into every process of a launch. It starts the one that will run the page again, under
// Valgrind. A browser starts that process itself, and all of a browser is too slow there.
//
// JITCOST_DIVERT names a file. While that exists, a process is diverted if it runs the program on
// the file's first line, with an argument that ends with its second. The other lines are the
// command that goes before the program.
#define _GNU_SOURCE
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <valgrind.h>

#define MAX_WORDS 32
#define EXIT_NOT_FOUND 127

static bool ends_with(const char* text, const char* end) {
  if (strlen(text) < strlen(end)) return false;
  return strcmp(text + strlen(text) - strlen(end), end) == 0;
}

static bool any_ends_with(int count, char** arguments, const char* end) {
  for (int i = 1; i < count; i++) {
    if (ends_with(arguments[i], end)) return true;
  }
  return false;
}

// Reads the file that JITCOST_DIVERT names, and tells whether there was anything to read.
static bool read_orders(char* text, size_t capacity) {
  const char* path = getenv("JITCOST_DIVERT");
  if (!path) return false;
  FILE* file = fopen(path, "re");
  if (!file) return false;
  size_t size = fread(text, 1, capacity, file);
  fclose(file);
  return size > 0;
}

__attribute__((constructor)) static void divert(int count, char** arguments) {
  // Both begin as zeros, so what is read into them ends with one.
  static char orders[4 * PATH_MAX];
  static char program[PATH_MAX];
  if (RUNNING_ON_VALGRIND) return;
  if (!read_orders(orders, sizeof orders - 1)) return;
  if (readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;

  char* rest;
  const char* wanted_program = strtok_r(orders, "\n", &rest);
  const char* wanted_ending = strtok_r(NULL, "\n", &rest);
  if (strcmp(program, wanted_program) != 0) return;
  if (!any_ends_with(count, arguments, wanted_ending)) return;

  char* command[MAX_WORDS + count + 1];
  int words = 0;
  while (words < MAX_WORDS) {
    char* word = strtok_r(NULL, "\n", &rest);
    if (!word) break;
    command[words++] = word;
  }
  command[words++] = program;
  // This copies the NULL after the last argument too.
  memcpy(command + words, arguments + 1, count * sizeof *arguments);
  execv(command[0], command);
  perror(command[0]);
  _exit(EXIT_NOT_FOUND);
}
