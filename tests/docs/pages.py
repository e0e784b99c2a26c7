"""The docs' pages, and the examples that are written in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# The tests bring their own backend, and have no Unix account to enrol.
RUNNABLE = re.compile(r"curl |dueout (?!serve|enrol|\s*#)")
COMMAND = re.compile(r"[A-Z][A-Z.0-9]+,[A-Z]+=")


def blocks(page, *languages):
    found = BLOCK.findall(PAGES[page].read_text())
    return [text for language, text in found if language in languages]


def shell_lines(page):
    """Each line that calls `dueout` or curl. Installs, containers and settings are left out."""
    text = "".join(blocks(page, "sh", "console", "")).replace("\\\n", "")
    lines = (line.removeprefix("$ ") for line in text.splitlines())
    return [line for line in lines if RUNNABLE.match(line)]


def command_lines(page):
    """The commands in the blocks that list them, where a gap begins a remark or another one."""
    listings = [text for text in blocks(page, "") if re.search(f"(?m)^{COMMAND.pattern}", text)]
    parts = re.split(r"\n| {2,}", "".join(listings))
    return [part for part in parts if re.fullmatch(r"[A-Z][A-Z.0-9]+(,.*)?", part)]


def quoted_commands(page):
    """The commands within sentences and tables. Some are only part of one."""
    return re.findall(rf"`({COMMAND.pattern}[^`]*)`", PAGES[page].read_text())
