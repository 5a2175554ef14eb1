#!/bin/bash
# Attaches to the demo on the simulated driver, makes up further recordings, and drives their reports
# in Chromium.
# Usage: tests/browser/run.sh BUILD_FOLDER
set -euo pipefail
build=$(realpath "$1")
tests=$(dirname "$(realpath "$0")")

export GPUSAMPLE=$build/gpusample SCENES=$build/tests/page-scenes
rm -rf "$SCENES"
mkdir -p "$SCENES"
PYTHONPATH=$tests/../bench python3 -B "$tests/scenes.py" "$SCENES"
PYTHONPATH=$tests/../bench python3 -B "$tests/job_scene.py" "$SCENES/job"
PYTHONPATH=$tests/../bench python3 -B "$tests/model_scene.py" "$SCENES/model"
PYTHONPATH=$tests/../bench python3 -B "$tests/stretch_scene.py" "$SCENES/stretches"
"$GPUSAMPLE" import "$build/tests/targets/relative.csv" --cubin "$build/tests/targets/relative.cubin" -o "$SCENES/helper.data"
# Two lines of this kernel call the routine for division, which follows it in its section.
{ echo function,offset,stall,samples && seq -f 'divides_twice,%g,selected,50' 0 16 2400; } |
	"$GPUSAMPLE" import /dev/stdin --cubin "$build/tests/causes-sm_90.cubin" -o "$SCENES/routine.data"

if [ "$(id -u)" = 0 ]; then
	export DEMO=$build/tests/demo
	rm -rf "$DEMO"
	mkdir -p "$DEMO"
	(
		cd "$DEMO"
		nvdisasm=$(cd "$tests/../.." && scripts/find-cuda.sh "$build" nvdisasm)
		PATH=$(dirname "$nvdisasm"):$PATH "$tests/../../demo/run.sh" "$build" simulated
	)
	python3 -B "$tests/ranks_scene.py" "$DEMO"
elif [ -n "${CI:-}" ]; then
	echo "CI must run the tests as root" >&2
	exit 1
else
	reason="eBPF and ptrace need root: run make with sudo"
	echo "The tests on the demo's report are skipped, because $reason"
	printf 'browser/demo\t%s\n' "$reason" >>"${SKIPPED:-/dev/null}"
fi
node --test "$tests/colors.test.js" "$tests/page.test.js" "$tests/agreement.test.js" "$tests/modules.test.js" "$tests/stretches.test.js"
