# Small programs through which the end-to-end tests reach a library.
add_executable(symbolize symbolize.cc)
target_link_libraries(symbolize PRIVATE symbols)
add_executable(scripted_agent scripted_agent.cc)
target_link_libraries(scripted_agent PRIVATE uplink)
add_executable(save_process EXCLUDE_FROM_ALL save_process.cc)
target_link_libraries(save_process PRIVATE saved_process)
add_executable(original_names original_names.cc)
target_link_libraries(original_names PRIVATE source_maps)
