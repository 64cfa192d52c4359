# The programs find each other in their own folder, and their data in ../share/ropewalk.

install(TARGETS ${programs} RUNTIME DESTINATION bin LIBRARY DESTINATION bin)
install(FILES LICENSE schema/sweep.schema.json DESTINATION share/ropewalk)
install(DIRECTORY python DESTINATION share/ropewalk PATTERN __pycache__ EXCLUDE)
if(ROPEWALK_PLOTLY)
  install(FILES ${ROPEWALK_PLOTLY} DESTINATION share/ropewalk RENAME plotly.min.js)
endif()
install(DIRECTORY ${CMAKE_ROOT}/Help/ DESTINATION share/ropewalk/cmake-manual)
install(DIRECTORY dashboards docs DESTINATION share/ropewalk)
install(DIRECTORY experiments/methods DESTINATION share/ropewalk/experiments FILES_MATCHING PATTERN *.py)

# The sweeps name the text by its place in a checkout.
file(GLOB experiments CONFIGURE_DEPENDS experiments/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${experiments})
foreach(path ${experiments})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(REPLACE ../build/share/ropewalk/ ../ text "${text}")
  file(WRITE ${CMAKE_BINARY_DIR}/installed-experiments/${name} "${text}")
  install(FILES ${CMAKE_BINARY_DIR}/installed-experiments/${name} DESTINATION share/ropewalk/experiments)
endforeach()

# bash-completion loads it on demand. It asks the program, so it can't fall out of date.
file(WRITE ${CMAKE_BINARY_DIR}/completion "eval \"$(ropewalk completion bash)\"\n")
install(FILES ${CMAKE_BINARY_DIR}/completion DESTINATION share/bash-completion/completions RENAME ropewalk)
