"""An SVG chart of each row's cost with h2ws, as a share of the same host's without it."""
from html import escape

LABELS, PANEL, GAP, TOP, ROW = 290, 270, 30, 74, 28
BETTER, WORSE, INK, FAINT = "#2b7bba", "#d9731a", "#222", "#666"


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def panel(left, host, ratios, scale):
    one, bottom = left + scale, TOP + ROW * len(ratios)
    yield text(left, TOP - 12, f"{host} + h2ws", 'font-weight="bold"')
    yield text(one, bottom + 18, f"{host} alone = 1", f'text-anchor="middle" fill="{FAINT}"')
    yield f'<path d="M{one:.0f} {TOP - 4}V{bottom + 2}" stroke="{FAINT}" stroke-dasharray="3 3"/>'
    for index, ratio in enumerate(ratios):
        y, width = TOP + ROW * index, ratio * scale
        yield (f'<rect x="{left}" y="{y + 4}" width="{width:.0f}" height="{ROW - 9}" '
               f'fill="{BETTER if ratio <= 1 else WORSE}"/>')
        inside = width > 40
        yield text(left + width + (-5 if inside else 5), y + 18, f"{ratio:.2f}",
                   'text-anchor="end" fill="#fff"' if inside else "")


def draw(labels, hosts):
    """`hosts` maps a host's name to its ratios, in the order of `labels`."""
    width, height = LABELS + (PANEL + GAP) * len(hosts), TOP + ROW * len(labels) + 32
    scale = PANEL / max(1.1, *map(max, hosts.values()))
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{INK}">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(14, 28, "CPU and memory with h2ws, relative to the same host without it "
             "(shorter is cheaper)", 'font-size="15" font-weight="bold"'),
        *(text(LABELS - 12, TOP + ROW * index + 18, label, 'text-anchor="end"')
          for index, label in enumerate(labels))]
    for index, (host, ratios) in enumerate(hosts.items()):
        parts += panel(LABELS + (PANEL + GAP) * index, host, ratios, scale)
    return "\n".join([*parts, "</svg>\n"])
