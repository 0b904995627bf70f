"""Plays cases to both sites, and reports those in which they disagree."""
import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness.util import PATIENCE, until

from . import rules

AT_ONCE = 12


@dataclass
class Outcome:
    """`expected` is the view without h2ws, as the differences in `names` change it."""

    seed: int
    case: object
    ours: dict
    theirs: dict
    expected: dict
    names: list

    def __str__(self):
        keys = [key for key in {**self.expected, **self.ours}
                if self.ours.get(key) != self.expected.get(key)]
        lines = [f"seed {self.seed} differs in: {', '.join(keys)}", f"case: {self.case}",
                 f"with h2ws: {self.ours}", f"without:   {self.theirs}"]
        if self.names:
            lines.append(f"expected, for {', '.join(self.names)}: {self.expected}")
        return "\n    ".join(map(shorten, lines))


def shorten(text):
    """Cuts the long strings in a repr."""
    return re.sub(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""", lambda string: (
        string[0] if len(string[0]) < 200 else f"{string[0][:120]}...{string[0][-40:]}"), text)


def play_all(site, player, cases):
    """Returns a function that gives the views by seed, with the log as it is by then."""
    def play(job):
        seed, source = job
        try:
            return player.play(site, cases[seed], source)
        except Exception as fault:  # It is reported with its seed, as any other outcome is.
            return {"end": "broken", "fault": repr(fault)}

    sources = {seed: next(site.addresses) for seed in cases}
    with ThreadPoolExecutor(AT_ONCE) as pool:
        fronts = dict(zip(cases, pool.map(play, sources.items())))

    def views():
        log = site.log()
        return {seed: fronts[seed] | player.behind(site, cases[seed], source, log[source])
                for seed, source in sources.items()}
    return views


def disagreements(ours, theirs, player, differences, cases):
    """`player` is the module that plays `cases`, which are by seed.

    h2ws gets each case once. The host alone has races of its own, so it gets a disputed one again.
    """
    def judge():
        our_view = our_views()
        outcomes = [Outcome(seed, cases[seed], our_view[seed], view,
                            *rules.expected(differences, kind, cases[seed], view))
                    for seed, view in their_views().items()]
        return [outcome for outcome in outcomes if outcome.ours != outcome.expected]

    kind, disputed = ours.host.name, cases
    our_views = play_all(ours, player, cases)
    for patience in (0.2, 1, PATIENCE):
        their_views = play_all(theirs, player, {
            seed: rules.stand_in(differences, kind, cases[seed]) for seed in disputed})
        # A line of the log may come after the response.
        with contextlib.suppress(AssertionError):
            until(lambda: not judge(), timeout=patience)
        found = judge()
        disputed = [outcome.seed for outcome in found]
    return found
