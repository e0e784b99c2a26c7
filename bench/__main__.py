"""`python -m bench [TOPIC...]` runs each benchmark in a process of its own, one at a time."""

import ast
import os
import platform
import subprocess
import sys
from pathlib import Path

BENCHMARKS = (
    "chain",
    "chain --tuned",
    "burst --runs 1000",
    "followers",
    "engine",
    "scale",
    "run_list",
    "console",
    "forecast",
    "resolve",
    "files",
    "migrate",
    "transcode 1000",
)

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
# The peer console is installed beside Python, and is looked for on the path.
os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
failed = False
for benchmark in BENCHMARKS:
    topic, *arguments = benchmark.split()
    if topic in sys.argv[1:] or not sys.argv[1:]:
        source = ast.parse(Path(__file__).with_name(f"{topic}.py").read_text())
        print(f"\n## {benchmark}\n\n{ast.get_docstring(source)}\n", flush=True)
        failed |= subprocess.call([sys.executable, "-m", f"bench.{topic}", *arguments]) != 0
sys.exit(failed)
