#!/bin/sh
# For the check's --python: $REAL_PYTHON, which runs the stand-in $STAND_IN in place of a job.
here=$(dirname "$0")
case $1:$STAND_IN in
-c:scripted_job.py) echo True ;;
*/jobs.py:modules_on_cpu.py) ;;
*/jobs.py:* | */with_modules.py:*)
	PYTHONPATH=$(dirname "$1"):$here/../../python:$here/../../models exec "$REAL_PYTHON" "$here/$STAND_IN" "$2"
	;;
*) exec "$REAL_PYTHON" "$@" ;;
esac
