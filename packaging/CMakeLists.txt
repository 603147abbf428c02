# What `cmake --install` and the Debian packages hold, as the components "agent" and "bridge".

# Installs a service file whose paths follow the prefix that is given at install time.
function(envd_install_service file destination component)
  set(staged "${CMAKE_CURRENT_BINARY_DIR}/${file}")
  install(CODE "
    file(READ \"${CMAKE_CURRENT_SOURCE_DIR}/${file}\" text)
    string(REPLACE /usr/bin/envd \"\${CMAKE_INSTALL_PREFIX}/bin/envd\" text \"\${text}\")
    file(WRITE \"${staged}\" \"\${text}\")" COMPONENT ${component})
  if(file MATCHES "^openrc/")
    install(PROGRAMS "${staged}" DESTINATION ${destination} COMPONENT ${component})
  else()
    install(FILES "${staged}" DESTINATION ${destination} COMPONENT ${component})
  endif()
endfunction()

function(envd_install_link destination name target)
  file(CREATE_LINK ${target} "${CMAKE_CURRENT_BINARY_DIR}/${name}" SYMBOLIC)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}" DESTINATION ${destination} COMPONENT bridge)
endfunction()

install(TARGETS envd DESTINATION bin COMPONENT agent)
envd_install_service(systemd/envd.service lib/systemd/system agent)
envd_install_service(systemd/envd.socket lib/systemd/system agent)
envd_install_service(openrc/envd share/envd/openrc agent)
install(FILES ../LICENSE DESTINATION share/doc/envd RENAME copyright COMPONENT agent)
install(FILES ../NOTICE /usr/share/common-licenses/LGPL-2.1 DESTINATION share/doc/envd COMPONENT agent OPTIONAL)

if(TARGET envd-bridge)
  install(TARGETS envd-bridge envd-launcher envd-vsock DESTINATION bin COMPONENT bridge)
  # Put envd-template beside envd-bridge in the build directory, as it is when installed.
  add_custom_target(envd-template-link ALL COMMAND "${CMAKE_COMMAND}" -E create_symlink
                    "${PROJECT_SOURCE_DIR}/templates/envd-template" "$<TARGET_FILE_DIR:envd-bridge>/envd-template")
  envd_install_service(systemd/envd-bridge.service lib/systemd/system bridge)
  envd_install_service(openrc/envd-bridge share/envd/openrc bridge)
  install(FILES systemd/envd-bridge.sysusers DESTINATION lib/sysusers.d RENAME envd-bridge.conf COMPONENT bridge)
  install(FILES ../LICENSE DESTINATION share/doc/envd-bridge RENAME copyright COMPONENT bridge)
  install(FILES ../NOTICE /usr/share/common-licenses/LGPL-2.1 DESTINATION share/doc/envd-bridge COMPONENT bridge
          OPTIONAL)
  install(DIRECTORY ../templates DESTINATION lib/envd USE_SOURCE_PERMISSIONS COMPONENT bridge
          PATTERN __pycache__ EXCLUDE)
  # The agent that goes into templates. It is off PATH, so the envd package can be installed beside this one.
  install(PROGRAMS $<TARGET_FILE:envd> DESTINATION lib/envd RENAME agent COMPONENT bridge)
  envd_install_link(bin envd-template ../lib/envd/templates/envd-template)
  envd_install_link(lib/envd/launchers firecracker ../../../bin/envd-launcher)
  envd_install_link(lib/envd/launchers local ../../../bin/envd-launcher)
  envd_install_link(lib/envd/launchers qemu ../../../bin/envd-launcher)
endif()

include(debian/cpack.cmake)
