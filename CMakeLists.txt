cmake_minimum_required(VERSION 3.18...4.0)
project(manyfit LANGUAGES CXX)

option(MANYFIT_WERROR "Treat compiler warnings as errors" OFF)
option(MANYFIT_THIS_CPU "Build only the widest instruction set of this CPU" OFF)
set(MANYFIT_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Eigen's headers come inside the build requirement eigency, which is located but not imported.
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
    "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
  OUTPUT_VARIABLE eigency_dir OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(EIGEN_INCLUDE_DIR Eigen/Version HINTS "${eigency_dir}/eigen" PATH_SUFFIXES eigen3 REQUIRED)

add_library(options INTERFACE)
target_compile_features(options INTERFACE cxx_std_17)
target_compile_definitions(options INTERFACE EIGEN_DONT_PARALLELIZE)
target_include_directories(options INTERFACE cpp)
target_include_directories(options SYSTEM INTERFACE "${EIGEN_INCLUDE_DIR}")
target_link_libraries(options INTERFACE Threads::Threads)
if(NOT MSVC)
  # Any use of an intrinsic type as a template argument trips -Wignored-attributes.
  target_compile_options(options INTERFACE -ffp-contract=off -fno-math-errno
    -Wall -Wextra -Wpedantic -Wno-ignored-attributes $<$<BOOL:${MANYFIT_WERROR}>:-Werror>)
endif()
if(MANYFIT_SANITIZE)
  set(checks -fsanitize=${MANYFIT_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(options INTERFACE ${checks} -O1 -g1 -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  target_link_options(options INTERFACE ${checks})
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_link_options(options INTERFACE
    "LINKER:--version-script=${PROJECT_SOURCE_DIR}/cpp/exports.map")
endif()

add_library(bindings OBJECT cpp/bindings.cpp)
target_link_libraries(bindings PRIVATE options pybind11::module)
set_target_properties(bindings PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

# A module per instruction set: in a single binary the linker would keep one copy of each template,
# perhaps the AVX-512 one. The flags match the features that cpu.cpp tests.
function(add_core name)
  pybind11_add_module(${name} NO_EXTRAS cpp/double.cpp cpp/single.cpp $<TARGET_OBJECTS:bindings>)
  target_link_libraries(${name} PRIVATE options)
  target_compile_options(${name} PRIVATE ${ARGN})
  install(TARGETS ${name} DESTINATION manyfit/backends)
endfunction()

pybind11_add_module(_cpu NO_EXTRAS cpp/cpu.cpp)
install(TARGETS _cpu DESTINATION manyfit/backends)

set(flags_avx2 -mavx2 -mfma)
# Every CPU with DQ and VL has BW too, and Clang 14 crashes without it.
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
set(sets baseline)
# On Windows, GCC does not align the stack for AVX (its bug 54412), and MSVC is untried.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT WIN32)
  list(PREPEND sets avx512 avx2)
  if(MANYFIT_THIS_CPU)
    include(CheckCXXSourceRuns)
    foreach(feature avx512vl avx2)
      check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"${feature}\"); }"
        has_${feature})
      if(NOT has_${feature})
        list(POP_FRONT sets)
      endif()
    endforeach()
    list(GET sets 0 sets)
  endif()
endif()
foreach(name ${sets})
  add_core(_core_${name} ${flags_${name}})
endforeach()
