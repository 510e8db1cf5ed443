# Compiles the backend's .cu files as plain C++, against the stand-in for the runtime in this folder.
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
file(GLOB stand_in_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
target_sources(cuda_backend PRIVATE ${stand_in_sources})
target_include_directories(cuda_backend PRIVATE ${CMAKE_CURRENT_LIST_DIR})
target_compile_options(cuda_backend PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas)
