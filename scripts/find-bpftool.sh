#!/bin/bash
# Prints a bpftool that works, or fails. Ubuntu's is a wrapper that works only if the tools of the
# running kernel are installed, but any kernel's can make a skeleton.
for tool in "$(command -v bpftool)" /usr/sbin/bpftool /usr/lib/linux-tools/*/bpftool; do
	if "$tool" version >/dev/null 2>&1; then
		echo "$tool"
		exit
	fi
done
exit 1
