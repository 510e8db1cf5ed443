# Adds the CUDA backend to `objects` and `libraries`. The rest of the build is the same with or without it.
file(GLOB cuda_sources CONFIGURE_DEPENDS cpp/kernels/cuda/*.cu cpp/ops/elementwise/instantiate/*.cu)
add_library(cuda_backend OBJECT ${cuda_sources})
list(APPEND objects $<TARGET_OBJECTS:cuda_backend>)

if(MINIGRAD_CUDA STREQUAL "stand-in")
  include(tests/cuda/stand_in/stand_in.cmake)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # machine code for 8.0 and 9.0, and PTX for newer devices
endif()
enable_language(CUDA)
find_package(CUDAToolkit 13 REQUIRED)
set_target_properties(cuda_backend PROPERTIES CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden
                      CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
# The arithmetic shared with the CPU has GCC's pragmas (1675), and compares unsigned types with zero (186).
target_compile_options(cuda_backend PRIVATE --extended-lambda --expt-relaxed-constexpr --diag-suppress=1675,186
                       $<$<BOOL:${MINIGRAD_WERROR}>:--Werror=all-warnings>)

# cuBLAS is the toolkit's, or else the one from NVIDIA's PyPI package.
set(cublas_roots ${CUDAToolkit_TARGET_DIR} ${Python_SITEARCH}/nvidia/cu13)
find_path(cublas_headers cublas_v2.h HINTS ${cublas_roots} PATH_SUFFIXES include)
find_library(cublas_library libcublas.so.13 HINTS ${cublas_roots} PATH_SUFFIXES lib lib64)
if(NOT cublas_headers OR NOT cublas_library)
  message(FATAL_ERROR "cuBLAS 13 is missing. Run `pip install 'nvidia-cublas==13.*'`, or build with `make build CUDA=on`.")
endif()
target_compile_options(cuda_backend PRIVATE -Xcompiler=-idirafter,${cublas_headers})  # after the toolkit's own headers
list(APPEND libraries CUDA::cudart_static ${cublas_library})
cmake_path(GET cublas_library PARENT_PATH CMAKE_INSTALL_RPATH)
