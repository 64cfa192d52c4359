cmake_minimum_required(VERSION 3.25)
project(ropewalk VERSION 0.4.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE -O2)
# Installed programs find their libraries beside them, else where they were when linked.
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED)
find_package(LibTorch 2.10 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(muparser REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

find_program(ROPEWALK_PYTHON python3 DOC "Runs the helper that downloads and tokenizes")

if(TARGET LibTorch::cuda)
  set(cuda_found ON)
endif()
option(ROPEWALK_CUDA "Use GPUs" ${cuda_found})
option(ROPEWALK_TESTS "Build the tests and benchmarks" OFF)
option(ROPEWALK_FUZZ "Build the fuzzer, with Clang" OFF)
option(ROPEWALK_WERROR "Treat warnings as errors" OFF)
if(ROPEWALK_CUDA AND NOT cuda_found)
  message(FATAL_ERROR "ROPEWALK_CUDA needs a LibTorch with CUDA, the CUDA headers and NCCL")
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${ROPEWALK_WERROR}>:-Werror>)
configure_file(support/build_info.h.in generated/support/build_info.h)
include_directories(${PROJECT_SOURCE_DIR} ${CMAKE_BINARY_DIR}/generated)

# Adds every .cpp file in these folders, so that a new file needs no line here. Each folder is compiled
# as one unit, since parsing LibTorch's and JSON's headers is most of the cost of any one file.
function(add_folders name)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(folder ${ARGN})
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
    target_sources(${name} PRIVATE ${sources})
  endforeach()
endfunction()

function(add_folder_library name)
  add_library(${name} STATIC)
  add_folders(${name} ${ARGN})
endfunction()

include(Alternatives)
gather_alternatives(position none rope)
gather_alternatives(tasks loss retrieval list_retrieval prompts)

add_custom_target(order-of-folders
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake)
add_folder_library(common support schema schema/formats schema/huggingface schema/model schema/spec)
add_dependencies(common order-of-folders)
target_link_libraries(common PUBLIC fmt::fmt muparser::muparser nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads
                                    ${CMAKE_DL_LIBS})
add_folder_library(network support/mpi)
target_link_libraries(network PUBLIC common MPI::MPI_CXX)

add_subdirectory(worker)
add_subdirectory(orchestrator)
set(programs ropewalk ropewalk-coordinator ropewalk-loopback ropewalk-worker ropewalk-engine)
add_custom_target(programs DEPENDS ${programs})

# Real text for the starter sweep and the quickstart, with no download.
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/share/ropewalk)
file(CREATE_LINK ${CMAKE_ROOT}/Help ${CMAKE_BINARY_DIR}/share/ropewalk/cmake-manual SYMBOLIC)

file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} python/*.py python/*.typed)
foreach(path ${python_files})
  configure_file(${path} share/ropewalk/${path} COPYONLY)
endforeach()

configure_file(schema/sweep.schema.json share/ropewalk/sweep.schema.json COPYONLY)

include(Install)

if(ROPEWALK_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
if(ROPEWALK_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
