#!/usr/bin/env bash
# Runs the bundle that `cargo xtask gpu-bundle` or `cargo xtask bench` made. Nothing here changes a
# GPU's settings.
#
#   run.sh [test] [example] [bench]    the named parts, or all that it has
#
# The tests need python3 with pip, nvidia-ml-py, PyTorch, Triton and JAX, and nvcc, ncu, nsys and
# nvidia-smi. They write nvml-results.tsv here. The benchmarks also need nvitop-exporter.
set -u
cd "$(dirname "$0")" || exit

failed=()
step() {
    echo "== $*"
    "$@" || failed+=("$*")
}

parts=("$@")
if [ $# -eq 0 ]; then
    for part in test example bench; do [ ! -d "$part" ] || parts+=("$part"); done
fi
step bin/nvkit
for part in "${parts[@]}"; do
    case $part in
    test)
        flags=(--ignored --test-threads=1 --show-output)
        for program in test/*; do step "$program" "${flags[@]}"; done
        for library in cupti/*/libcupti.*; do
            [ -f "$library" ] || continue
            for program in test/gpu_cupti*; do
                [ -f "$program" ] || continue
                step env "NVKIT_CUPTI_LIBRARY=$PWD/$library" "$program" "${flags[@]}"
            done
            for program in test/gpu_trace test/gpu_attach; do
                [ -f "$program" ] || continue
                step env "NVKIT_CUPTI_LIBRARY=$PWD/$library" "$program" "${flags[@]}" cpp_
            done
        done
        ;;
    example | bench)
        for program in "$part"/*; do step "$program"; done
        ;;
    *)
        echo "usage: run.sh [test] [example] [bench]" >&2
        exit 2
        ;;
    esac
done

if [ ${#failed[@]} -gt 0 ]; then
    printf 'failed: %s\n' "${failed[@]}"
    exit 1
fi
echo "all steps succeeded"
