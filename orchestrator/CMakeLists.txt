find_package(CLI11 2.3 REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(simdutf REQUIRED)
find_package(SQLiteCpp REQUIRED)
find_package(yaml-cpp 0.8 REQUIRED)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)

add_folder_library(orchestrator cli cluster export inputs metrics plan report results schedule search stats store sweep)
target_include_directories(orchestrator SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_link_libraries(orchestrator PUBLIC common simdutf::simdutf SQLiteCpp yaml-cpp::yaml-cpp prometheus-cpp::pull)
add_executable(ropewalk cli/main.cpp)
target_link_libraries(ropewalk PRIVATE orchestrator CLI11::CLI11)

add_executable(ropewalk-coordinator coordinator/main.cpp coordinator/monitor.cpp)
target_link_libraries(ropewalk-coordinator PRIVATE orchestrator network)

add_library(ropewalk-loopback MODULE cluster/loopback/bind.cpp)
set_target_properties(ropewalk-loopback PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
target_link_options(ropewalk-loopback PRIVATE LINKER:--as-needed)

# Each report carries a copy of Plotly's bundle, which comes with its Python package.
execute_process(COMMAND python3 -c "import importlib.util as u; print(u.find_spec('plotly').submodule_search_locations[0])"
                OUTPUT_VARIABLE plotly_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_file(ROPEWALK_PLOTLY plotly.min.js PATHS ${plotly_package}/package_data)
if(ROPEWALK_PLOTLY)
  configure_file(${ROPEWALK_PLOTLY} ${CMAKE_BINARY_DIR}/share/ropewalk/plotly.min.js COPYONLY)
else()
  message(WARNING "Reports will have no figures: pip install plotly, or set ROPEWALK_PLOTLY to plotly.min.js")
endif()

# Compiles text files into the program, for embedded.h.
file(GLOB embedded CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/schema/migrations/*.sql cli/*.yaml report/page/*
     ${PROJECT_SOURCE_DIR}/experiments/methods/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${embedded})
foreach(path ${embedded})
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND embedded_entries "{\"${name}\", R\"embedded(${text})embedded\"},\n")
endforeach()
configure_file(embedded.cpp.in embedded.cpp @ONLY)
target_sources(orchestrator PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
