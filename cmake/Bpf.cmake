option(BRAZIER_KERNEL_TABLES "Walk stacks from tables in the kernel; if OFF, copy every stack" ON)

find_program(BPF_CLANG NAMES clang-19 clang REQUIRED)
find_program(BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

set(bpf_arch_x86_64 x86)
set(bpf_arch_aarch64 arm64)
set(bpf_arch_riscv64 riscv)
set(BPF_FLAGS -target bpf -mcpu=v3 -std=gnu17 -O2 -g -Wall -Werror -Wno-unused-function
    -D__TARGET_ARCH_${bpf_arch_${CMAKE_SYSTEM_PROCESSOR}} -I${PROJECT_SOURCE_DIR}
    -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE}
    -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
if(NOT BRAZIER_KERNEL_TABLES)
  list(APPEND BPF_FLAGS -DBZ_NO_KERNEL_TABLES)
endif()

if(BRAZIER_SMALL OR CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
  list(APPEND BPF_FLAGS -DBZ_WITHOUT_REQUESTS)
endif()

# For the linter, as compile_commands.json is for the rest.
string(JOIN "\n" bpf_flag_lines ${BPF_FLAGS})
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/bpf/compile_flags.txt CONTENT "${bpf_flag_lines}\n")

function(brazier_bpf_object target source symbol)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.elf)
  add_custom_command(OUTPUT ${object}.gz DEPENDS ${source} DEPFILE ${object}.d
    COMMAND ${BPF_CLANG} ${BPF_FLAGS} ${ARGN} -MD -MF ${object}.d -MT ${object}.gz -c ${source}
            -o ${object}.full
    COMMAND ${BPFTOOL} gen object ${object} ${object}.full  # drops DWARF, keeps BTF
    COMMAND gzip -9nkf ${object}
    COMMENT "Building BPF object ${symbol}")
  brazier_embed(${target} ${object}.gz ${symbol})
endfunction()

# brazier_bpf(TARGET NAME.bpf.c [FULL_ONLY]) builds that program into TARGET, for BRAZIER_BPF_CODE.
# If FULL_ONLY is true, it has no baseline build.
function(brazier_bpf target source)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(name ${source} NAME_WE)
  brazier_bpf_object(${target} ${source} ${name}_bpf)
  # riscv64's distributions have newer kernels.
  if(NOT ARGN AND NOT CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
    brazier_bpf_object(${target} ${source} ${name}_baseline_bpf -DBZ_BASELINE)
  else()
    file(CONFIGURE OUTPUT empty CONTENT "")
    brazier_embed(${target} ${CMAKE_CURRENT_BINARY_DIR}/empty ${name}_baseline_bpf)
  endif()
endfunction()
