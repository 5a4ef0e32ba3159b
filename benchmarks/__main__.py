"""`make bench`: measures the adapter against its targets, in 10 to 25 minutes. Linux only."""

import argparse
import resource
import tempfile
from pathlib import Path

from benchmarks import report, scale, servers
from benchmarks.compare import compare
from tests.support.processes import CACHE

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--rounds", type=int, default=3, help="interleaved runs to take the median of")
parser.add_argument("--quick", action="store_true", help="only the four workloads, and without LiteLLM")
parser.add_argument("--chart", type=Path, metavar="FILE", help="write an SVG of CPU per turn")
args = parser.parse_args()

_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
CACHE.mkdir(exist_ok=True)
# Not the system's temporary folder, which may be in memory.
with tempfile.TemporaryDirectory(dir=CACHE) as name, servers.upstream(Path(name)) as engine:
    folder = Path(name)
    figures = compare(folder, engine, args.rounds, with_peer=not args.quick)
    rows = [*report.comparison_rows(figures)]
    if args.chart:
        args.chart.write_text(report.chart(figures))
    if not args.quick:
        streams, growth = scale.open_streams(folder, engine), scale.memory_growth(folder, engine)
        rows += report.scale_rows(streams, growth, scale.flat_cost(folder, engine, args.rounds))
print(report.table(rows))
