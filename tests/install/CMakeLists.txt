cmake_minimum_required(VERSION 3.19)
project(handoff C)

find_package(accel ${WANTED} REQUIRED)
add_executable(handoff handoff.c)
target_link_libraries(handoff PRIVATE accel::accel)
