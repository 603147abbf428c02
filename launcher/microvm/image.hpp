// An image is a directory with all that a guest needs: a sandbox, a snapshot, or a template's base.
//
// It holds template.json, the files named there, and the files declared below. An immutable file is a hard link, shared
// with other images. So no image depends on another, and the filesystem counts the references.
#pragma once

#include <string>
#include <string_view>

#include "launcher/template.hpp"

namespace envd::launcher {

// The qcow2 overlay that receives the guest's writes. Without one, `disk` is the guest's private copy.
inline constexpr std::string_view overlay_file = "overlay";
// The guest's memory byte for byte, which a restored guest maps copy-on-write, and the state of its devices.
inline constexpr std::string_view ram_file = "ram";
inline constexpr std::string_view state_file = "state";
// An alternative to `ram` and `state`: QEMU's whole migration stream.
inline constexpr std::string_view stream_file = "memory";

bool has_memory(const std::string& directory);

// Fills `target` with `source`'s files, except its memory, and returns the new template. `new_overlay` is for a source
// whose disk no guest writes to. The source's guest, if it has one, must be stopped.
Result<Template> clone_image(const Template& source, const std::string& target, bool new_overlay = false);
// Writes what the guest sees as its disk to a file of its own.
Result<> write_raw_disk(const Template& image, const std::string& path);
// Undoes `clone_image`, even a partial one.
Result<> clear_image(const std::string& directory);
// Moves a finished image into place, atomically and durably: after a power cut, it is there whole or not at all.
Result<> publish_image(const std::string& staged, const std::string& parent, std::string_view name);

}  // namespace envd::launcher
