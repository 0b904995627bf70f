#ifndef TWINS_H
#define TWINS_H

/* Plays one random story on HTTP/2 and on HTTP/1.1, and requires the same of both. */
void run_twins(void);

#endif
