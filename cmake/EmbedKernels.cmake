# Writes OUTPUT, a C++ file that holds the text of each .cuh file under FOLDER.
file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
set(entries "")
foreach(name ${names})
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "    {\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"targets/cuda/jit/kernel_headers.h\"

std::span<const tare::targets::cuda::KernelHeader> tare::targets::cuda::kernel_headers() {
  static constexpr KernelHeader kHeaders[] = {
${entries}  };
  return kHeaders;
}
")
