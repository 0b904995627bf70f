#ifndef SEEDS_H
#define SEEDS_H

/* One run, with the generator seeded. The program that links seeds.c defines it. */
void run_seed(void);

/* Counts a situation that was reached. The totals show that the runs are not idle. */
void tally(const char *situation);

#endif
