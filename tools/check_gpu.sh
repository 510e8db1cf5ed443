#!/usr/bin/env bash
# Proves the CUDA backend on a real GPU: tools/check_gpu.sh [build] [tests] [sanitizers] [timings]
#
# It installs nothing and needs no network. The package is built into build/gpu/site, and each stage writes its log to
# $RESULTS as it goes. A stage that fails does not stop the rest, so that one visit to a GPU gives every answer.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3} folder=build/gpu results=${RESULTS:-build/gpu/results}
export PYTHONUNBUFFERED=1 PYTHONSAFEPATH=1 PYTHONPATH="$PWD/$folder/site:$PWD/benchmarks"
mkdir -p "$results"

build() {
  cmake -S . -B $folder --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DMINIGRAD_CUDA=ON \
    -DCMAKE_CUDA_ARCHITECTURES=native -DPython_EXECUTABLE="$(command -v "$python")" \
    -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)" &&
    cmake --build $folder --parallel "$(nproc)" >/dev/null &&
    rm -rf $folder/site && mkdir $folder/site && cp -rL minigrad $folder/site &&
    cmake --install $folder --prefix $folder/site >/dev/null &&
    "$python" -c "import minigrad; print(minigrad.cuda.get_device_name())"
}

tests() { "$python" -m pytest -q -p no:cacheprovider --tb=short tests/cuda; }

sanitizers() {
  local jobs=() status=0
  for tool in memcheck racecheck; do  # Some tests make a CUDA call fail on purpose.
    compute-sanitizer --tool $tool --error-exitcode 1 --report-api-errors no \
      "$python" -m pytest -q -p no:cacheprovider tests/cuda -k "test_layer or test_lenet or out_of_range" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=1; done
  return $status
}

timings() { "$python" benchmarks/run.py "training step" --device cuda; }

failed=()
for stage in ${@:-build tests sanitizers timings}; do
  echo "== $stage (${SECONDS} s in)"
  "$stage" 2>&1 | tee "$results/$stage.log" || failed+=("$stage")
done
if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}"
  exit 1
fi
