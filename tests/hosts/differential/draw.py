"""What the generators share. Text stands for bytes, as Latin-1."""
import re

TOKEN = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+")
CONNECTION_SPECIFIC = ["connection", "keep-alive", "proxy-connection", "transfer-encoding",
                       "upgrade"]
UTF8 = "naïve ☃".encode().decode("latin-1")

# Any field may carry these. None has CR, LF or NUL.
VALUES = ["", " ", "\t", "a ", " a", "a\t", "\ta", "  a  b  ", "Bearer ", "a\tb", "a,b", ",",
          "a;b=c", '"quoted \\" text"', "a:b", "%0d%0a", UTF8, "caf\xe9", "\xff\xfe", "a\xa0",
          "a\x01b", "\x1b[31m", "a\x7f", "a\x0b", "\x0ca", "v" * 127, "v" * 1000, "v" * 3000]


def irregular(random, case, irregularities):
    """Applies one or two of them, seldom three, in the order of the list."""
    count = random.choices([1, 2, 3], [10, 9, 1])[0]
    for index in sorted(random.sample(range(len(irregularities)), count)):
        irregularities[index](random, case)
    return case


def cut(random, data, most=4):
    """The data in pieces, none of them empty. Half of the cuts fall near its start."""
    inside = range(1, len(data))
    points = {random.choice(random.choice([inside, inside[:14]]))
              for _ in range(random.randrange(most) if inside else 0)}
    edges = [0, *sorted(points), len(data)]
    return [data[start:end] for start, end in zip(edges, edges[1:]) if start < end]


def values(fields, name):
    return [value for other, value in fields if other.lower() == name]


def without(fields, *names):
    return [field for field in fields if field[0].lower() not in names]


def trimmed(fields):
    return [(name, value.strip(" \t")) for name, value in fields]
