#!/usr/bin/env bash
# Proves the CUDA backend on a real GPU: tools/check_gpu.sh [build] [tests] [sanitizers] [timings]
#
# It installs nothing and needs no network. The package is built into $FOLDER/site, and each stage writes its log to
# $RESULTS as it goes. A stage that fails does not stop the rest, so that one visit to a GPU gives every answer.
# With CUDA=stand-in it rehearses the build, the tests and a small timing on the host.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3} backend=${CUDA:-on}
folder=$(realpath -ms "${FOLDER:-build/gpu-$backend}")
results=${RESULTS:-$folder/results} stages=(build tests sanitizers timings)
[[ $backend == stand-in ]] && stages=(build tests timings)
mkdir -p "$results"
cores=$(env -u OMP_NUM_THREADS nproc)

# A bare environment borrows this Python's packages, but not the import hook of an editable install of minigrad.
packages=$("$python" -c "import sys; print(*[path for path in sys.path if path.endswith('-packages')], sep=':')")
"$python" -m venv --without-pip "$folder/bare" && python=$folder/bare/bin/python
export PYTHONUNBUFFERED=1 PYTHONSAFEPATH=1 PYTHONPATH="$folder/site:$PWD/benchmarks:$packages" OMP_NUM_THREADS=1

build() {
  cmake -S . -B "$folder" --log-level=WARNING --no-warn-unused-cli -DCMAKE_BUILD_TYPE=Release -DMINIGRAD_CUDA="$backend" \
    -DCMAKE_CUDA_ARCHITECTURES=native -DMINIGRAD_WIDE_SETS="${WIDE_SETS:-OFF}" \
    -DPython_EXECUTABLE="$python" -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)" &&
    cmake --build "$folder" --parallel "$cores" >/dev/null &&
    rm -rf "$folder/site" && mkdir "$folder/site" && cp -rLp minigrad "$folder/site" &&
    cmake --install "$folder" --prefix "$folder/site" >/dev/null &&
    "$python" -c "import minigrad; print(minigrad.cuda.get_device_name())"
}

# in_shards NAME COUNT COMMAND... runs the tests that the command names in COUNT processes, each with a log of its own.
in_shards() {
  local name=$1 count=$2 jobs=() status=0
  shift 2
  for ((shard = 0; shard < count; ++shard)); do
    SHARD=$shard/$count "$@" -q -p no:cacheprovider --tb=short >"$results/$name-$shard.log" 2>&1 &
    jobs+=($!)
  done
  for shard in "${!jobs[@]}"; do
    wait "${jobs[shard]}" && tail -n 2 "$results/$name-$shard.log" || { status=1 && cat "$results/$name-$shard.log"; }
  done
  return $status
}

tests() { in_shards tests 2 "$python" -m pytest tests/cuda; }

# Without the cache, each tensor is a block of its own, so a stray access or a read of stale memory shows. Some tests
# make a CUDA call fail on purpose. The tests of the device itself start other processes, and are left out, as are
# those of large tensors.
sanitizers() {
  local jobs=() status=0
  for tool in memcheck racecheck initcheck; do
    MINIGRAD_NO_CUDA_CACHE=1 in_shards $tool $(((cores + 2) / 3)) \
      compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no --print-limit 10 \
      "$python" -m pytest tests/cuda --ignore=tests/cuda/test_cuda_{device,large}.py &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

timings() {
  if [[ $backend == stand-in ]]; then
    "$python" benchmarks/steps.py --device cuda mlp-tiny --seconds 0 --peers && "$python" benchmarks/gpu_kernels.py launches mlp-tiny
  else
    "$python" benchmarks/steps.py --device cuda && "$python" benchmarks/gpu_kernels.py launches && "$python" benchmarks/gpu_kernels.py loops
  fi
}

failed=()
for stage in "${@:-${stages[@]}}"; do
  echo "== $stage (${SECONDS} s in)"
  "$stage" 2>&1 | tee "$results/$stage.log" || failed+=("$stage")
done
if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}"
  exit 1
fi
