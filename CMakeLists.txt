cmake_minimum_required(VERSION 3.20)
project(minigrad LANGUAGES CXX)

option(MINIGRAD_WERROR "Treat compiler warnings as errors" OFF)
set(MINIGRAD_WIDE_SETS ON CACHE STRING "On x86, kernels for AVX2 and AVX-512: ON, OFF, or native to skip an AVX-512 that cannot run here")
set(MINIGRAD_CUDA OFF CACHE STRING "Build the CUDA backend: ON, OFF, or stand-in to run it on the host in tests")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)  # It could move wide instructions into baseline code.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(cpp)
# Integers wrap, as in PyTorch. The three floating-point flags keep NaN, infinities and the order of operations.
set(flags -fwrapv -fno-math-errno -fno-trapping-math -ffp-contract=fast)
list(APPEND flags $<$<PLATFORM_ID:Linux>:-fno-plt>)  # A tiny op makes dozens of calls into Python and the C library.
list(APPEND flags -Wall -Wextra -Wno-psabi -Wno-missing-field-initializers $<$<BOOL:${MINIGRAD_WERROR}>:-Werror>)
if(CMAKE_CXX_COMPILER_ID MATCHES Clang)  # It lacks `#pragma GCC ivdep`, and misses what a lambda does to a loop's counter.
  list(APPEND flags -Wno-unknown-pragmas -Wno-for-loop-analysis)
  list(APPEND flags -Wno-bitwise-conditional-parentheses -Wno-bitwise-instead-of-logical)  # `|` and `&` avoid branches.
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
if(APPLE)
  add_compile_definitions(_REENTRANT)  # Older SDKs declare lgamma_r only with this.
endif()

if(MINIGRAD_WIDE_SETS AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(has_wide_sets ON)
  add_compile_definitions(MG_WIDE_SETS)
  if(MINIGRAD_WIDE_SETS STREQUAL "native")
    include(CheckCXXSourceRuns)
    check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512f\"); }" runs_avx512)
    if(NOT runs_avx512)
      set(skips_avx512 ON)
      add_compile_definitions(MG_SKIPS_AVX512)
    endif()
  endif()
endif()

file(GLOB engine_sources CONFIGURE_DEPENDS
     cpp/tensor/*.cpp cpp/seam/*.cpp cpp/kernels/*.cpp cpp/kernels/cpu/runtime/*.cpp
     cpp/kernels/cpu/convolution/planning/*.cpp cpp/autograd/*.cpp cpp/ops/*.cpp
     cpp/ops/elementwise/*.cpp cpp/transforms/*.cpp cpp/replay/*.cpp)
file(GLOB binding_sources CONFIGURE_DEPENDS cpp/python/*.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS cpp/kernels/cpu/*.cpp cpp/kernels/cpu/convolution/*.cpp
     cpp/ops/elementwise/instantiate/cpu*.cpp)

# Most files take longer to read their headers than to compile, so each group precompiles what its files share.
add_library(engine OBJECT ${engine_sources})
target_precompile_headers(engine PRIVATE cpp/autograd/recording.h cpp/kernels/launch.h <cmath>)
add_library(bindings OBJECT ${binding_sources})
target_link_libraries(bindings PRIVATE pybind11::headers Python::Module)
target_precompile_headers(bindings PRIVATE cpp/python/binder.h)
# Each file that needs pybind11's registry of types compiles all of its code, so these files are compiled as one.
set(pybind_sources bind_entry bind_function bind_numpy bind_replay convert module registry scoped_function scopes watch)
list(TRANSFORM pybind_sources REPLACE ".+" "cpp/python/\\0.cpp")
set_source_files_properties(${pybind_sources} PROPERTIES UNITY_GROUP pybind)
set_target_properties(bindings PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set(objects $<TARGET_OBJECTS:engine> $<TARGET_OBJECTS:bindings>)

# Compiles the CPU kernels for one instruction set. The linker keeps the first copy of each inline function that it
# meets, so sets are added from narrow to wide: no code can then reach a copy wider than its own.
macro(add_instruction_set name)
  add_library(kernels_${name} OBJECT ${kernel_sources})
  target_compile_definitions(kernels_${name} PRIVATE MG_TARGET=${name})
  target_compile_options(kernels_${name} PRIVATE $<$<CONFIG:Release>:-O3> ${ARGN})
  target_precompile_headers(kernels_${name} PRIVATE cpp/kernels/cpu/simd.h <cmath>)
  list(APPEND objects $<TARGET_OBJECTS:kernels_${name}>)
endmacro()

add_instruction_set(baseline)
if(has_wide_sets)
  add_instruction_set(avx2 -mavx2 -mfma)
endif()
if(has_wide_sets AND NOT skips_avx512)
  add_instruction_set(avx512 -mavx2 -mfma -mavx512f -mavx512vl -mavx512bw -mavx512dq -mprefer-vector-width=512)
endif()

set(libraries Threads::Threads)
if(MINIGRAD_CUDA)
  include(cmake/cuda.cmake)
endif()

Python_add_library(_C MODULE WITH_SOABI ${objects})
target_link_libraries(_C PRIVATE ${libraries})
install(TARGETS _C DESTINATION minigrad)
