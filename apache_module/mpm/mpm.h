/* What runs on the MPM's threads and in the parent: the choice of HTTP/2, and a child's life. */
#ifndef H2A_MPM_H
#define H2A_MPM_H

#include "proxy/proxy.h"

void h2a_protocol_hooks(void);
void h2a_life_hooks(void);

#endif
