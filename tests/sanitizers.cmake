# What LODRT_SANITIZER changes for every target.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "LODRT_SANITIZER needs clang. Pass -DCMAKE_CXX_COMPILER=clang++.")
endif()

if(LODRT_SANITIZER STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined)
  set(optimization -O1)

  # Each SIMD target compiles the largest kernels once more, so x86 keeps AVX2 and the portable one.
  set(unchecked_targets "|HWY_SSE4|HWY_AVX3")
elseif(LODRT_SANITIZER STREQUAL "thread")
  set(sanitizers -fsanitize=thread)

  # The threaded tests are few and small, so the build is what takes the time.
  set(optimization -O0)

  # TSan does not see a load or a store of more than 16 bytes.
  set(unchecked_targets "|HWY_SSE4|HWY_AVX2|HWY_AVX3")
else()
  message(FATAL_ERROR "LODRT_SANITIZER cannot be \"${LODRT_SANITIZER}\". Use address or thread.")
endif()
add_compile_options(${sanitizers} -fno-sanitize-recover=all ${optimization} -gline-tables-only
  -fno-omit-frame-pointer)
add_link_options(${sanitizers})

# ASan alone misses an index that is past a vector's size but within its capacity.
add_compile_definitions(_GLIBCXX_ASSERTIONS)

set(LODRT_CUDA OFF CACHE STRING "A sanitizer build has no CUDA library" FORCE)
