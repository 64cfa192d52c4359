# cmake -DROOT=CHECKOUT -P CheckIncludes.cmake
# Fails unless every file includes only its own folder and those that come before it, so there can be no cycle.
set(common support support/mpi schema/formats schema schema/model schema/position schema/tasks schema/spec
           schema/huggingface)
set(orchestrator orchestrator stats schedule sweep inputs plan store search results cluster cluster/loopback coordinator
                 metrics report export cli)
set(worker agent tensors kernels/simd kernels/cuda kernels attention parallel position module model data runtime train evaluate
           engine)
list(TRANSFORM orchestrator PREPEND orchestrator/ FOR 1 -1)
list(TRANSFORM worker PREPEND worker/)

file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/support/* ${ROOT}/schema/* ${ROOT}/orchestrator/* ${ROOT}/worker/*)
list(FILTER files INCLUDE REGEX "\\.(cpp|cu|h|inc)$")
foreach(file ${files})
  # Neither program's folders are in the other's order.
  if(file MATCHES "^worker/")
    set(order ${common} ${worker})
  else()
    set(order ${common} ${orchestrator})
  endif()
  cmake_path(GET file PARENT_PATH folder)
  list(FIND order ${folder} own_place)
  if(own_place EQUAL -1)
    message(SEND_ERROR "${folder} has no place in the order of folders, in cmake/CheckIncludes.cmake")
  endif()
  file(STRINGS ${ROOT}/${file} lines REGEX "^#include \"")
  foreach(line ${lines})
    string(REGEX MATCH "\"(.*)/" _ ${line})
    list(FIND order "${CMAKE_MATCH_1}" place)
    if(place EQUAL -1 OR place GREATER own_place)
      message(SEND_ERROR "${file} has ${line}, which doesn't come before ${folder} in cmake/CheckIncludes.cmake")
    endif()
  endforeach()
endforeach()
