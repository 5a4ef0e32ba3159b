"""The figures as rows of a Markdown table, and as a chart."""

from dataclasses import dataclass

HEAD = "| Measure | Measured | Result | Target |\n|---|---|--:|---|"
CPU = "cpu_ms_per_turn"
COLOURS = {"floor": "#9aa4b2", "adapter": "#2f7de1", "LiteLLM": "#d9822b"}


@dataclass
class Row:
    measure: str
    measured: str
    result: float
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self):
        target, met = "", True
        if self.at_most is not None:
            target, met = f"at most {_number(self.at_most)}", self.result <= self.at_most
        elif self.at_least is not None:
            target, met = f"at least {_number(self.at_least)}", self.result >= self.at_least
        return line(
            self.measure, self.measured, _number(self.result), target + ("" if met else ": **missed**")
        )


def line(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def chart(figures):
    """An SVG of CPU per turn, on one linear scale."""
    longest = max(measures[CPU] for by_server in figures.values() for measures in by_server.values())
    shapes, y = (
        ['<text x="12" y="24" font-weight="600">CPU milliseconds per turn; shorter is better</text>'],
        42,
    )
    for workload, by_server in figures.items():
        shapes.append(f'<text x="12" y="{y + 12}" font-weight="600">{workload}</text>')
        for name in (name for name in COLOURS if name in by_server):
            cost = by_server[name][CPU]
            width = 500 * cost / longest
            shapes += [
                f'<text x="140" y="{y + 12}" text-anchor="end">{name}</text>',
                f'<rect x="148" y="{y}" width="{width:.1f}" height="15" fill="{COLOURS[name]}"/>',
                f'<text x="{154 + width:.1f}" y="{y + 12}">{cost:.3g}</text>',
            ]
            y += 19
        y += 12
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{y}" {font}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
