cmake_minimum_required(VERSION 3.16)
project(locate C)

find_package(ldrnet REQUIRED CONFIG HINTS "${CMAKE_CURRENT_SOURCE_DIR}/..")

add_executable(locate locate.c)
target_compile_features(locate PRIVATE c_std_11)
target_link_libraries(locate PRIVATE ldrnet::ldrnet)
