#!/usr/bin/env bash
# The checks that are too long for CI. Name some of them to run only those. They need an x86-64 Debian with:
#   apt-get install clang g++-aarch64-linux-gnu mmdebstrap qemu-user
set -euo pipefail
source tools/variant.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The ordinary build is tested against PyTorch, and each of the others is held to its results.
.venv/bin/python tests/other_builds.py write "$scratch/expected.npz"
compare=(tests/other_builds.py compare "$scratch/expected.npz")

check_threads() {
  build_sanitized tsan thread
  in_variant tsan OPENBLAS_NUM_THREADS=1 TSAN_OPTIONS=halt_on_error=1 \
    setarch -R env "$(preload libtsan.so)" build/bare/bin/python "${compare[@]}"
}

check_clang() {
  build_variant clang -DCMAKE_CXX_COMPILER=clang++
  for isa in $(.venv/bin/python -c "from minigrad import _C; print(*_C.supported_cpu_targets())"); do
    in_variant clang MINIGRAD_ISA="$isa" build/bare/bin/python "${compare[@]}"
  done
}

check_arm() {
  local root=$PWD/build/arm-root version
  [ -e "$root/usr/bin/python3" ] || mmdebstrap --quiet --variant=extract --arch=arm64 \
    --include=python3,libpython3-dev,libstdc++6 "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$root"
  version=$(basename "$(readlink "$root/usr/bin/python3")" | sed s/python//)
  .venv/bin/pip install -q --upgrade --target "$root/numpy" --python-version "$version" --only-binary=:all: \
    --platform manylinux_2_28_aarch64 numpy
  build_variant arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
    -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_FLAGS="-idirafter $root/usr/include" \
    -DPython_INCLUDE_DIR="$root/usr/include/python$version"
  PYTHONPATH=build/arm/site:$root/numpy qemu-aarch64 -L "$root" "$root/usr/bin/python$version" "${compare[@]}"
}

# Nehalem has no AVX, so a wide instruction that leaked into the baseline ends the run.
check_baseline() { qemu-x86_64 -cpu Nehalem .venv/bin/python "${compare[@]}"; }

check_installs() {
  .venv/bin/pip install -q build
  .venv/bin/python -m build --sdist --outdir "$scratch" >/dev/null
  for source in "$scratch"/minigrad-*.tar.gz "git+file://$PWD"; do
    tools/check_install.sh "$source"
  done
}

for name in ${*:-threads clang arm baseline installs}; do
  echo "=== $name ($SECONDS s in)"
  "check_$name"
done
