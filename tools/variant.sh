# Sourced by the checks that need a differently compiled extension. The editable install is left alone.

site_packages=$(.venv/bin/python -c "import sysconfig; print(sysconfig.get_path('platlib'))")
[ -e build/bare ] || .venv/bin/python -m venv --without-pip build/bare  # a Python that does not see that install

# build_variant NAME [CMAKE_OPTION...] builds the package into build/NAME/site.
build_variant() {
  local folder=build/$1
  shift
  .venv/bin/cmake -S . -B "$folder" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DMINIGRAD_WERROR=ON \
    -DCMAKE_MAKE_PROGRAM="$PWD/.venv/bin/ninja" -DPython_EXECUTABLE="$PWD/.venv/bin/python" \
    -Dpybind11_DIR="$(.venv/bin/python -m pybind11 --cmakedir)" "$@" >/dev/null
  .venv/bin/ninja -C "$folder" --quiet -k 0  # so that one run shows every error
  rm -rf "$folder/site"
  mkdir "$folder/site"
  cp -rL minigrad "$folder/site"
  .venv/bin/cmake --install "$folder" --prefix "$folder/site" >/dev/null
}

# in_variant NAME [VARIABLE=VALUE...] COMMAND... runs a command whose build/bare/bin/python imports that build.
in_variant() {
  local name=$1
  shift
  env PYTHONPATH="$PWD/build/$name/site:$PWD/tests:$site_packages" PYTHONSAFEPATH=1 "$@"
}

# build_sanitized NAME SANITIZERS builds only this processor's widest kernels, which halves the time.
build_sanitized() {
  build_variant "$1" -DCMAKE_BUILD_TYPE=None -DMINIGRAD_WERROR=OFF -DMINIGRAD_WIDE_SETS=OFF \
    -DCMAKE_CXX_FLAGS="-O1 -w -g1 -march=native -fsanitize=$2 -fno-sanitize-recover=all"
}

# A sanitizer's runtime must be loaded before Python, and must then find libstdc++ to intercept exceptions.
preload() { echo "LD_PRELOAD=$(g++ -print-file-name="$1") $(g++ -print-file-name=libstdc++.so)"; }
