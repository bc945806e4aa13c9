# Runs while installing: writes `unit` with the path that gputuned really gets.
get_filename_component(program "${CMAKE_INSTALL_PREFIX}/bin/gputuned" ABSOLUTE)
string(REPLACE "%" "%%" program "${program}")
if(program MATCHES " ")
  set(program "\"${program}\"")
endif()
file(READ "${unit}" text)
string(REPLACE "ExecStart=/usr/bin/gputuned" "ExecStart=${program}" text "${text}")

set(folder "${CMAKE_INSTALL_PREFIX}/lib/systemd/system")
file(INSTALL "${unit}" DESTINATION "${folder}" TYPE FILE)
file(WRITE "$ENV{DESTDIR}${folder}/gputuned.service" "${text}")
