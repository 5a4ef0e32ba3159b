"""The figures as Markdown tables, and as a chart."""

FLOOR_TARGETS = {"single": 5, "burst": 3, "paced": 2, "crowd": 2}
CPU = "cpu_ms_per_turn"
COLOURS = {"floor": "#9aa4b2", "adapter": "#2f7de1", "LiteLLM": "#d9822b"}


def comparison_rows(figures):
    """Each row is (measure, what was measured, its value, the most that the target allows)."""

    def ratio(label, workload, measure, other, unit, most, own="adapter"):
        if other in figures[workload]:
            ours, theirs = (figures[workload][name][measure] for name in (own, other))
            yield label, f"{ours:g} / {theirs:g} {unit}", ours / theirs, most

    for workload in figures:
        yield from ratio(f"CPU per turn in `{workload}`, over LiteLLM's", workload, CPU, "LiteLLM", "ms", 0.1)
    for workload, most in FLOOR_TARGETS.items():
        yield from ratio(
            f"CPU per turn in `{workload}`, over the floor's", workload, CPU, "floor", "ms", most
        )
    yield from ratio(
        "First delta in `single`, over LiteLLM's", "single", "first_delta_ms_p50", "LiteLLM", "ms", 0.2
    )
    yield from ratio("Resident memory in `crowd`, over LiteLLM's", "crowd", "rss_mb", "LiteLLM", "MB", 1 / 3)
    yield from ratio(
        "CPU of a mapped engine in `burst`, over `workflow`'s", "burst", CPU, "adapter", "ms", 2, "mapped"
    )


def scale_rows(stream_kb, sizes, costs):
    yield "KB for each of 5,000 open streams", "no error", stream_kb, 100
    yield "Memory at turn 100,000, over turn 10,000", f"{sizes[1]} / {sizes[0]} MB", sizes[1] / sizes[0], 1.1
    for name, label in (
        ("long", "from turn 1,000 of a thread"),
        ("large", "in a store of a million responses"),
    ):
        measured = f"{costs[name]:g} / {costs['empty']:g} ms"
        yield f"CPU {label}, over a first turn's", measured, costs[name] / costs["empty"], 1.2


def table(rows):
    lines = ["| Measure | Measured | Result | Target | |", "|---|---|---|---|---|"]
    for label, measured, value, most in rows:
        verdict = "met" if value <= most else "**missed**"
        lines.append(f"| {label} | {measured} | {value:.3g} | at most {most:.3g} | {verdict} |")
    return "\n".join(lines)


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
