/* Socket addresses as text, in one spelling each, so that they can be compared as text. */
#ifndef HW_ADDRESS_H
#define HW_ADDRESS_H

#include "h2ws_board.h"

enum { HW_CLIENT_TEXT = 46, HW_BACKEND_TEXT = 114 };

/* "192.0.2.1", "2001:db8::1" or "unix:"; empty for NULL. IPv4 within IPv6 is IPv4. */
void hw_client_text(const struct sockaddr *address, char text[HW_CLIENT_TEXT]);

/* "192.0.2.1:80", "[2001:db8::1]:80" or "unix:/path"; empty for NULL. */
void hw_backend_text(const struct sockaddr *address, char text[HW_BACKEND_TEXT]);

/* The same from what a user typed; false if it is no such address. A port of "" is any port. */
bool hw_client_parse(const char *typed, char text[HW_CLIENT_TEXT]);
bool hw_backend_parse(const char *typed, char text[HW_BACKEND_TEXT]);

/* Whether it is a loopback address, or a UNIX socket's. */
bool hw_is_local(const struct sockaddr *address);

#endif
