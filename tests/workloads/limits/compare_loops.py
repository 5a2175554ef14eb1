"""Holds the loops that $GPUSAMPLE finds in cubins equal to those in the graph of `$NVDISASM -bbcfg`.

Usage: compare_loops.py CUBIN...

Here a loop is a strongly connected component, and those within it remain when its header is gone.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field

Graph = dict[str, set[str]]
# The header, the depth and all instructions.
Loop = tuple[int, int, frozenset[int]]


@dataclass
class Function:
    section: str = ""
    offsets: dict[str, list[int]] = field(default_factory=dict)  # by block; the entry is the first
    successors: Graph = field(default_factory=lambda: defaultdict(set))
    predecessors: Graph = field(default_factory=lambda: defaultdict(set))


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def read_functions(cubin: str) -> list[Function]:
    functions: list[Function] = []
    section = block = callee = ""
    for line in output_of(os.environ["NVDISASM"], "-bbcfg", "-poff", cubin).splitlines():
        if line.startswith("subgraph"):
            functions.append(Function())
        elif edge := re.match(r'"(.*)":\w+:\w+ -> "(.*)":entry', line):
            # nvdisasm draws a recursive call as an edge to the function's start.
            if edge[2] == callee:
                continue
            functions[-1].successors[edge[1]].add(edge[2])
            functions[-1].predecessors[edge[2]].add(edge[1])
        elif line.startswith('"'):
            block = line.strip('"')
        elif line.startswith("[label"):
            if start := re.search(r"(?:\\l|>)\.text\.([^:]*):", line):
                section = start[1]
            functions[-1].section = section
            call = re.search(r"CALL[^;]*`\(([^.][^;]*)\)", line)
            callee = call[1] if call else ""
            found = re.findall(r"(?:\\l|>)([0-9a-f]{4,}):\\ ", line)
            functions[-1].offsets[block] = [int(offset, 16) for offset in found]
    return functions


def reached(start: str, graph: Graph, within: set[str]) -> set[str]:
    """Over one edge or more."""
    found: set[str] = set()
    queue = [start]
    while queue:
        new = (graph[queue.pop()] & within) - found
        found |= new
        queue += new
    return found


def loops_of(
    function: Function, blocks: set[str], depth: int, ours: set[tuple[int, int]]
) -> set[Loop]:
    loops: set[Loop] = set()
    entry = next(iter(function.offsets))
    left = set(blocks)
    while left:
        block = left.pop()
        body = reached(block, function.successors, blocks) & reached(
            block, function.predecessors, blocks
        )
        if not body:
            continue
        left -= body
        entries = sorted(one for one in body if one == entry or function.predecessors[one] - body)
        # Any of several entries may be the header.
        header = max(entries, key=lambda one: (function.offsets[one][0], depth) in ours)
        offsets = frozenset(offset for one in body for offset in function.offsets[one])
        loops.add((function.offsets[header][0], depth, offsets))
        loops |= loops_of(function, body - {header}, depth + 1, ours)
    return loops


def our_loops(cubin: str, functions: list[Function]) -> dict[str, set[Loop]]:
    """By section. Only sampled loops are listed, so every instruction gets samples."""
    with tempfile.TemporaryDirectory() as folder:
        with open(f"{folder}/table", "w") as table:
            print("function,pc_offset,stall_reason,samples", file=table)
            for function in functions:
                for offsets in function.offsets.values():
                    table.writelines(
                        f"{function.section},{offset:#x},selected,100\n" for offset in offsets
                    )
        gpusample, run = os.environ["GPUSAMPLE"], f"{folder}/run"
        output_of(
            gpusample, "import", f"{folder}/table", "--cubin", cubin, "--no-sources", "-o", run
        )
        text = output_of(
            gpusample, "annotate", "--json", "--all", "-n", "0", "--sass-limit", "0", run
        )
    loops: dict[str, set[Loop]] = defaultdict(set)
    for kernel in json.loads(text)["kernels"]:
        members = defaultdict(set)
        for instruction in kernel["instructions"]:
            number = instruction["loop"]
            while number:
                members[number].add(instruction["offset"])
                number = kernel["loops"][number - 1]["parent"]
        for loop in kernel["loops"]:
            offsets = frozenset(members[loop["id"]])
            extent = [loop[key] for key in ("instructions", "first_offset", "last_offset")]
            assert extent == [len(offsets), min(offsets), max(offsets)], loop
            loops[loop["function"]].add((loop["header"], loop["depth"], offsets))
    return loops


def differences(cubin: str) -> int:
    functions = read_functions(cubin)
    ours = our_loops(cubin, functions)
    theirs: dict[str, set[Loop]] = defaultdict(set)
    for function in functions:
        entry = next(iter(function.offsets))
        live = {entry} | reached(entry, function.successors, set(function.offsets))
        headers = {loop[:2] for loop in ours[function.section]}
        theirs[function.section] |= loops_of(function, live, 1, headers)
    count = 0
    for section, loops in theirs.items():
        for loop in loops ^ ours[section]:
            whose = "nvdisasm" if loop in loops else "gpusample"
            print(
                f"only {whose}: {section} + {loop[0]:#x}, depth {loop[1]}, {len(loop[2])} instructions"
            )
            count += 1
    print(f"{os.path.basename(cubin)}: {sum(map(len, theirs.values()))} loops, {count} differences")
    return count


if __name__ == "__main__":
    sys.exit(sum(map(differences, sys.argv[1:])) > 0)
