#!/bin/sh
# Usage: tests/fuzz/run.sh [SECONDS] [TARGET...]
# Fuzzes each target (by default all) for that long. Needs cargo-fuzz.
# RUSTC_BOOTSTRAP lets the stable compiler take the sanitizer's flags.
set -eu
cd "$(dirname "$0")"
seconds=${1:-60}
[ $# -eq 0 ] || shift
[ -f Cargo.lock ] || cp ../../Cargo.lock .

# A zstd window of 2 GiB is legal, so single allocations may be that large. Few of their pages may be touched.
for target in ${*:-$(cargo fuzz list --fuzz-dir .)}; do
    RUSTC_BOOTSTRAP=1 cargo fuzz run --fuzz-dir . --codegen-units 16 "$target" -- \
        -max_total_time="$seconds" -timeout=10 -rss_limit_mb=1024 -malloc_limit_mb=2100
done
