/* The main program of a seeded test. A child does the runs, so any death can name its seed. */
#define _DEFAULT_SOURCE

#include "seeds.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

enum { HANG_SECONDS = 120 };

static struct {
    const char *situation;
    unsigned long count;
} tallies[64];

void
tally(const char *situation)
{
    size_t i = 0;

    while (tallies[i].situation && strcmp(tallies[i].situation, situation) != 0)
        CHECK(++i < COUNT(tallies), "too many kinds of situation");
    tallies[i].situation = situation;
    tallies[i].count++;
}

int
main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: %s SEED (traces one run), or %s FIRST LAST\n", argv[0], argv[0]);
        return 2;
    }
    unsigned long first = strtoul(argv[1], NULL, 10), last = strtoul(argv[argc - 1], NULL, 10);
    volatile unsigned long *seed =
        mmap(NULL, sizeof *seed, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status;

    CHECK(seed != MAP_FAILED, "mmap failed");
    tracing = argc == 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (fork() == 0) {
        for (*seed = first; *seed <= last; ++*seed) {
            alarm(HANG_SECONDS);
            seed_random(*seed);
            run_seed();
        }
        for (size_t i = 0; i < COUNT(tallies) && tallies[i].situation; i++)
            printf("%10lu %s\n", tallies[i].count, tallies[i].situation);
        return 0;
    }
    CHECK(wait(&status) > 0, "fork failed");
    if (status != 0) {
        fprintf(stderr, "seed %lu failed; trace it with: %s %lu\n", *seed, argv[0], *seed);
        return 1;
    }
    printf("%s: seeds %lu to %lu passed\n", argv[0], first, last);
    return 0;
}
