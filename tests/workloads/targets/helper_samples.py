"""Turns `gpusample cubin lines --json` of relative.cu into a table with samples at 9 to 1."""

import json
import sys

HELPER_LINE = 10
samples_by_call = {16: 900, 17: 100}

print("function,pc_offset,stall,samples")
for instruction in map(json.loads, sys.stdin):
    lines = [frame["line"] for frame in instruction["frames"]]
    if lines[0] == HELPER_LINE and lines[-1] in samples_by_call:
        print(f"twice,{instruction['offset']},selected,{samples_by_call.pop(lines[-1])}")
assert not samples_by_call
