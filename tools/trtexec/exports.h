#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/file.h"
#include "command_line.h"
#include "inference_stream.h"

// The files that scripts read back.
namespace tare::trtexec {

// The flag's file, once it is known to be writable and to be none of `spared`, to which it is added. Unset
// for /dev/null.
std::optional<std::string> read_export_path(CommandLine& line, std::string_view flag,
                                            std::vector<std::string>& spared);

// Replaces the file atomically.
void write_text(const std::string& path, std::string_view text);

std::string times_json(std::span<const Query> queries);
std::string outputs_json(std::span<const Tensor> outputs);
std::string outputs_text(std::span<const Tensor> outputs);

// Writes NAME.ROLE.1.3.224.TYPE.raw for each, into the working folder.
void write_raw_files(std::span<const Tensor> tensors, std::string_view role, Console& console);

}  // namespace tare::trtexec
