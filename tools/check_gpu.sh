#!/usr/bin/env bash
# Proves the CUDA backend on a real GPU: tools/check_gpu.sh [build] [tests] [sanitizers] [timings]
#
# It installs nothing and needs no network. The package is built into $FOLDER/site, and each stage writes its log to
# $RESULTS as it goes. A stage that fails does not stop the rest, so that one visit to a GPU gives every answer.
# With CUDA=stand-in it rehearses the build, the tests and a small timing on the host.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3} backend=${CUDA:-on}
folder=${FOLDER:-build/gpu-$backend}
results=${RESULTS:-$folder/results} stages=(build tests sanitizers timings)
[[ $backend == stand-in ]] && stages=(build tests timings)
export PYTHONUNBUFFERED=1 PYTHONSAFEPATH=1 PYTHONPATH="$PWD/$folder/site:$PWD/benchmarks" OMP_NUM_THREADS=1
mkdir -p "$results"
cores=$(env -u OMP_NUM_THREADS nproc)

build() {
  cmake -S . -B "$folder" --log-level=WARNING --no-warn-unused-cli -DCMAKE_BUILD_TYPE=Release -DMINIGRAD_CUDA="$backend" \
    -DCMAKE_CUDA_ARCHITECTURES=native -DMINIGRAD_WIDE_SETS="${WIDE_SETS:-OFF}" \
    -DPython_EXECUTABLE="$(command -v "$python")" -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)" &&
    cmake --build "$folder" --parallel "$cores" >/dev/null &&
    rm -rf "$folder/site" && mkdir "$folder/site" && cp -rL minigrad "$folder/site" &&
    cmake --install "$folder" --prefix "$folder/site" >/dev/null &&
    "$python" -c "import minigrad; print(minigrad.cuda.get_device_name())"
}

pytest() { "$python" -m pytest -q -p no:cacheprovider --tb=short "$@"; }

tests() { pytest tests/cuda; }

# Without the cache, each tensor is a block of its own, so a stray access or a read of stale memory shows. Some tests
# make a CUDA call fail on purpose. The tests of the device itself start other processes, and are left out.
sanitizers() {
  local jobs=() status=0
  for tool in memcheck racecheck initcheck; do
    MINIGRAD_NO_CUDA_CACHE=1 compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no --print-limit 10 \
      "$python" -m pytest -q -p no:cacheprovider --tb=short tests/cuda --ignore tests/cuda/test_cuda_device.py \
      >"$results/$tool.log" 2>&1 &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  tail -n 3 "$results"/*check.log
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
