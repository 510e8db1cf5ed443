#!/usr/bin/env bash
# The checks that are too long for CI. Name some of them to run only those. They need an x86-64 Debian with:
#   apt-get install clang clang-16 g++-aarch64-linux-gnu mmdebstrap qemu-user
# and micromamba, or NEWEST_PYTHON set to a Python 3.14. A stage that fails does not stop the rest.
set -euo pipefail
source tools/variant.sh
export PATH=$PWD/.venv/bin:$PATH  # auditwheel calls patchelf
released=d873086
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

arm_root=$PWD/build/arm-root

# on_arm NAME COMPILER FLAGS cross-compiles for aarch64, and runs the comparison under qemu.
on_arm() {
  local version
  [ -e "$arm_root/usr/bin/python3" ] || mmdebstrap --quiet --variant=extract --arch=arm64 \
    --include=python3,libpython3-dev,libstdc++6,libc++-16-dev,libc++abi-16-dev \
    "$(. /etc/os-release && echo "$VERSION_CODENAME")" "$arm_root"
  version=$(basename "$(readlink "$arm_root/usr/bin/python3")" | sed s/python//)
  .venv/bin/pip install -q --upgrade --target "$arm_root/numpy" --python-version "$version" --only-binary=:all: \
    --platform manylinux_2_28_aarch64 numpy
  build_variant "$1" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER="$2" \
    -DCMAKE_CXX_FLAGS="$3 -idirafter $arm_root/usr/include" -DPython_INCLUDE_DIR="$arm_root/usr/include/python$version"
  PYTHONPATH=build/$1/site:$arm_root/numpy qemu-aarch64 -L "$arm_root" "$arm_root/usr/bin/python$version" "${compare[@]}"
}

check_arm() { on_arm arm aarch64-linux-gnu-g++ ""; }

# Clang, libc++ and NEON: what a Mac compiles with.
check_arm_clang() {
  local llvm=$arm_root/usr/lib/llvm-16
  on_arm arm-clang clang++-16 "--target=aarch64-linux-gnu -stdlib=libc++ -stdlib++-isystem $llvm/include/c++/v1 \
    -L$llvm/lib -Wno-unused-command-line-argument"
}

# Nehalem has no AVX, so a wide instruction that leaked into the baseline ends the run.
check_baseline() { qemu-x86_64 -cpu Nehalem .venv/bin/python "${compare[@]}"; }

# Leaves the sdist, and the manylinux wheel that is built from it, in dist/.
check_wheel() {
  .venv/bin/python -m build --outdir "$scratch" -C cmake.define.MINIGRAD_CUDA=OFF >"$scratch/build.log" ||
    { cat "$scratch/build.log" && false; }
  rm -rf dist
  .venv/bin/auditwheel repair --wheel-dir dist "$scratch"/minigrad-*.whl
  mv "$scratch"/minigrad-*.tar.gz dist
  tools/check_install.sh dist/minigrad-*.whl
}

check_git_url() { tools/check_install.sh "git+file://$PWD"; }

check_newest_python() {
  local python=${NEWEST_PYTHON:-build/python3.14/bin/python} bin=build/venv3.14/bin
  if [ ! -e $bin/python ]; then
    command -v "$python" >/dev/null || micromamba create -qy -p "$PWD/build/python3.14" -c conda-forge python=3.14
    "$python" -m venv --clear build/venv3.14
  fi
  $bin/pip install -q --no-compile --group build --group test
  PATH=$PWD/$bin:$PATH $bin/pip install -q --no-build-isolation -C build-dir=build/editable3.14 -e .
  PATH=$PWD/$bin:$PATH $bin/pytest -q -n auto
}

# The docs' programs and the examples of the last release run on this one.
check_released_programs() {
  mkdir "$scratch/released"
  git archive "$released" README.md docs examples tests/test_docs.py tests/dataset_files.py | tar -xC "$scratch/released"
  cd "$scratch/released"
  PYTHONPATH=tests "$OLDPWD/.venv/bin/pytest" -q -n auto tests/test_docs.py -k "runs"
}

failed=()
set +e  # In an `if` or before `||`, a stage would go on after its own failure.
for name in ${*:-released_programs wheel arm_clang newest_python threads clang arm baseline git_url}; do
  echo "=== $name ($SECONDS s in)"
  (set -e; "check_$name")
  (($? == 0)) || failed+=("$name")
done
if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}"
  exit 1
fi
