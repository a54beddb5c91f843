# find_package(ldrnet) gives the target ldrnet::ldrnet, for the processor that is being built for.
string(TOLOWER "${CMAKE_SYSTEM_PROCESSOR}" ldrnet_PROCESSOR)
string(REGEX REPLACE "^amd64$" "x86_64" ldrnet_PROCESSOR "${ldrnet_PROCESSOR}")
string(REGEX REPLACE "^arm64$" "aarch64" ldrnet_PROCESSOR "${ldrnet_PROCESSOR}")
set(ldrnet_LIBRARY "${CMAKE_CURRENT_LIST_DIR}/${ldrnet_PROCESSOR}/libldrnet.so")

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT EXISTS "${ldrnet_LIBRARY}")
  set(ldrnet_FOUND FALSE)
  set(ldrnet_NOT_FOUND_MESSAGE
    "It is built for Linux on x86_64 and aarch64, not ${CMAKE_SYSTEM_NAME} on ${ldrnet_PROCESSOR}.")
elseif(NOT TARGET ldrnet::ldrnet)
  add_library(ldrnet::ldrnet SHARED IMPORTED)
  set_target_properties(ldrnet::ldrnet PROPERTIES
    IMPORTED_LOCATION "${ldrnet_LIBRARY}"
    IMPORTED_SONAME "libldrnet.so"
    INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}"
    INTERFACE_LINK_OPTIONS "-pthread")
endif()
