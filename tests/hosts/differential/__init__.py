"""Irregular but plausible traffic, played to a host with h2ws and to the same host without it.

requests, responses, websockets  each makes a case from a seed
draw                             what those three share
site                             a host and its backend, and what they saw of a case
exchange, tunnel                 each plays a case to a site, and returns what the client saw
*_differences                    where h2ws differs on purpose, and why
rules                            how such a difference changes the view to expect
compare                          plays the cases to both sites, and finds the disagreements
"""
