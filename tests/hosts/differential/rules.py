"""How a named difference is written down, and how a list of them makes the view to expect."""
import copy
from dataclasses import dataclass
from typing import Callable, Sequence
from unittest.mock import ANY

from .site import LOGGED


@dataclass
class Difference:
    """h2ws does `then` where the host alone does otherwise, because of `reason`.

    With `when(case, view)`, `then(case, view)` returns what to expect in place of the view without
    h2ws. With no `when`, h2ws must treat a case as the host alone treats `then(case)`.
    """

    name: str
    reason: str
    then: Callable
    when: Callable | None = None
    hosts: Sequence = ("nginx", "apache")


def own_answer(status, page=ANY):
    """A `then`: the host answers and logs the request, and no backend sees it."""
    def view(case, _):
        return {"end": "whole", "status": status, "fields": ANY, "interim": [], "trailers": [],
                "body": "" if case.method == "HEAD" else page, "backend": [],
                "log": [dict.fromkeys(LOGGED, ANY) | {"status": str(status)}]}
    return view


def stand_in(differences, kind, case):
    """The case that the host alone is given."""
    for difference in differences:
        if kind in difference.hosts and not difference.when:
            case = difference.then(case)
    return case


def expected(differences, kind, case, view):
    """The view that h2ws must give, and the names of the differences that shaped it."""
    names, view = [], copy.deepcopy(view)
    for difference in differences:
        if kind not in difference.hosts:
            continue
        if not difference.when:
            case, before = difference.then(case), case
            names += [difference.name] * (case != before)
        elif difference.when(case, view):
            view = difference.then(case, view)
            names.append(difference.name)
    return view, names
