#!/bin/bash
# Prints where a part of CUDA is, or fails. An installed toolkit goes before what `make deps` put
# into the build folder.
# Usage: find-cuda.sh BUILD_FOLDER nvcc|nvdisasm|cuobjdump|libcupti|nvtx|nvml|include
roots=("${CUDA_HOME:-}" "${CUDA_PATH:-}")
if nvcc=$(command -v nvcc); then
	roots+=("$(dirname "$(dirname "$(realpath "$nvcc")")")" "$(dirname "$(dirname "$nvcc")")")
fi
roots+=(/usr/local/cuda "$(realpath -m "$1")/cuda" "$(realpath -m "$1")/nvml")

# Prints the first of the given paths that exists below one of the roots.
first_of() {
	for root in "${roots[@]}"; do
		for path in "$@"; do
			if [ -n "$root" ] && [ -f "$root/$path" ]; then
				echo "$root/$path"
				return
			fi
		done
	done
	return 1
}

header_folder() {
	header=$(first_of {include,targets/x86_64-linux/include,extras/CUPTI/include}/"$1") && echo "${header%/"$1"}"
}

case $2 in
libcupti) first_of {extras/CUPTI/lib64,lib64,targets/x86_64-linux/lib,lib,lib/x86_64-linux-gnu}/libcupti.so.1{3,2} ;;
nvtx) header_folder nvtx3/nvToolsExt.h ;;
nvml) header_folder nvml.h ;;
# Naming /usr/include would put it before the compiler's own headers.
include) cuda=$(header_folder cuda.h) && cupti=$(header_folder cupti.h) &&
	printf '%s\n' "$cuda" "$cupti" "$(header_folder nvtx3/nvToolsExt.h)" "$(header_folder nvml.h)" |
	awk 'NF && !seen[$0]++' | sed '\|^/usr/include$|d' ;;
*) first_of "bin/$2" ;;
esac
