# Builds an example for each kind of model that `navwatch export KIND --c-dir MODELS` has written:
#
#     cmake -S examples/cmake -B build -DMODELS=/path/to/models && cmake --build build
cmake_minimum_required(VERSION 3.13)
project(navwatch_examples LANGUAGES C)

set(MODELS "" CACHE PATH "The directory that contains navwatch_KIND_model.h")
add_subdirectory(../.. navwatch)

foreach(kind coast drift gdop)
  if(EXISTS ${MODELS}/navwatch_${kind}_model.h)
    set(found TRUE)
    configure_file(${MODELS}/navwatch_${kind}_model.h navwatch_${kind}_model.h COPYONLY)
    add_executable(${kind} ../${kind}.c)
    target_include_directories(${kind} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
    target_link_libraries(${kind} PRIVATE navwatch::navwatch)
  endif()
endforeach()

if(NOT found)
  message(FATAL_ERROR "No model is in '${MODELS}'. Set -DMODELS to the directory of `navwatch export --c-dir`.")
endif()
