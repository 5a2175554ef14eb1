"""Writes a recording with a launch under each of ATen's dispatch functions, and below a thread that
is named as that operator should be. Usage: operator_names.py NATIVE_FUNCTIONS_YAML RECORDING"""

import re
import sys
from pathlib import Path

from synthetic import Recording

THREAD = 3

recording = Recording(Path(sys.argv[2]), 1)
recording.add("process", pid=1)
recording.add("gpu", process_id=1, sm_count=1)
library = recording.add("module", path="libtorch_cpu.so")
cell = recording.cell(1, recording.add("kernel", symbol="kernel"))
listed = re.findall(r"^(?:- func|  autogen): ([\w., ]+)", Path(sys.argv[1]).read_text(), re.M)
for overload in {one.strip() for several in listed for one in several.split(",")}:
    name = overload.split(".")[0]
    # Views such as numpy_T, which launch nothing, and the deprecated _cast_Float and its kin.
    if re.search("_[A-Z]", name):
        continue
    stack = recording.stack(
        recording.location(library, f"aten::{name}", role=THREAD),
        recording.location(library, f"at::_ops::{overload.replace('.', '_')}::call()"),
    )
    recording.add("cell_sum", cell_id=cell, stack_id=stack, launches=1, time_ns=100)
recording.finish()
