# The navwatch onboard runtime as a static library. Use add_subdirectory, and link navwatch::navwatch.
# The linker takes from it only the kinds of model that a program opens.
cmake_minimum_required(VERSION 3.13)
project(navwatch LANGUAGES C)

file(GLOB sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/src/*.c)
add_library(navwatch STATIC ${sources})
add_library(navwatch::navwatch ALIAS navwatch)
target_include_directories(navwatch PUBLIC src)
target_compile_features(navwatch PUBLIC c_std_99)

if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options(navwatch PRIVATE -fno-math-errno -ffunction-sections -fdata-sections)
  target_link_libraries(navwatch INTERFACE m) # for sqrtf, on a processor that has no instruction for it
endif()
