// A mount's worker: whatever a guest sends, each answer is a whole frame, nothing outside the folder changes, and
// nothing privileged appears in it.
//
// The input is a run of requests: an opcode, a byte that picks a node, a length, and a body of that length.
#include <linux/fuse.h>

#include <filesystem>

#include "bridge/mounts/worker/server.hpp"
#include "fuzz.hpp"
#include "guest/files.hpp"

namespace envd::fuzz {
namespace {

// There is no jail here, since a worker reaches its files through /proc. In its place, links are kept from naming
// anything real: an absolute target becomes a relative one, and the folder lies deeper than a body can climb.
class Scratch {
 public:
  Scratch() : top_(std::filesystem::temp_directory_path() / "envd-fuzz-XXXXXX") {
    REQUIRE(::mkdtemp(top_.data()) != nullptr);
    outside_ = top_;
    for (int depth = 0; depth < 24; ++depth) outside_ += "/o";
    REQUIRE(guest::put_file(outside_ + "/secret", "classified") && guest::put_file(folder() + "/a/file", "content"));
    REQUIRE(::symlink("..", (folder() + "/up").c_str()) == 0);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(top_, ignored);
  }

  std::string folder() const { return outside_ + "/folder"; }
  std::string ledger() const { return top_ + "/usage"; }

  std::string surroundings() const {
    std::string text = *read_file(outside_ + "/secret");
    for (const std::string& path : {outside_, outside_ + "/secret"}) {
      struct stat status{};
      REQUIRE(::lstat(path.c_str(), &status) == 0);
      text +=
          fmt::format(" {:o} {} {}.{}", status.st_mode, status.st_nlink, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    }
    return text;
  }

 private:
  std::string top_;
  std::string outside_;
};

void check_nothing_privileged(const mounts::Entry& root) {
  (void)mounts::walk(root, [](const mounts::Entry& directory, const std::string&, const mounts::Listed& listed) {
    const Result<mounts::Entry> entry = mounts::open_below(directory.fd.get(), std::string(listed.name));
    const mode_t mode = entry ? entry->status.st_mode : 0;
    REQUIRE((mode & (S_ISUID | S_ISGID)) == 0 && !S_ISCHR(mode) && !S_ISBLK(mode));
    return mounts::Walk::go_on;
  });
}

void check_mount(std::string_view input) {
  const Scratch scratch;
  const std::string before = scratch.surroundings();
  // As a volume, whose quota keeps the fuzzer from filling the disk.
  mounts::Folder folder(
      std::move(*mounts::Entry::of(std::move(*open_at(AT_FDCWD, scratch.folder(), O_PATH)))), false,
      mounts::Quota(std::move(*open_at(AT_FDCWD, scratch.ledger(), O_RDWR | O_CREAT, 0600)), 1 << 20));
  std::vector<mounts::NodeId> nodes{mounts::root_node};
  const auto take_frame = [&](std::span<iovec> pieces) {
    std::string frame;
    for (const iovec& piece : pieces) frame.append(static_cast<const char*>(piece.iov_base), piece.iov_len);
    REQUIRE(struct_at<fuse_out_header>(frame).len == frame.size() && frame.find("classified") == std::string::npos);
    const auto node = struct_at<mounts::NodeId>(frame, sizeof(fuse_out_header));
    if (node >> 63 != 0) nodes.push_back(node);
  };
  const auto server = mounts::Server::start(std::move(folder), take_frame);
  REQUIRE(server);

  for (int count = 0; count < 64 && input.size() >= 3; ++count) {
    const auto [opcode, pick, length] = struct_at<std::array<std::uint8_t, 3>>(input);
    std::string body(input.substr(3, length));
    input.remove_prefix(3 + body.size());
    if (body.find("classified") != std::string::npos) continue;
    if (opcode == FUSE_SYMLINK) body.resize(std::min<std::size_t>(body.size(), 64));
    for (std::size_t at = 0; at < body.size(); ++at) {
      if (body[at] == '/' && (at == 0 || body[at - 1] == '\0')) body[at] = '_';
    }
    const bool names_a_node = opcode == FUSE_LINK || opcode == FUSE_RENAME || opcode == FUSE_RENAME2;
    if (names_a_node && body.size() >= sizeof(mounts::NodeId)) {
      bytes_of(nodes[static_cast<std::uint8_t>(body[0]) % nodes.size()]).copy(body.data(), sizeof(mounts::NodeId));
    }
    const fuse_in_header header{.len = static_cast<std::uint32_t>(sizeof header + body.size()),
                                .opcode = opcode >= 253 ? mount_hello + (opcode - 253) : opcode,
                                .unique = 2,
                                .nodeid = nodes[pick % nodes.size()],
                                .pid = pick >= 128 ? maybe_executed_pid : 1};
    (*server)->handle(std::string(bytes_of(header)) + body);
    (*server)->tree()->report_changes();
  }
  (*server)->hand_over();
  check_nothing_privileged((*server)->tree()->folder.root());
  REQUIRE_SAME(scratch.surroundings(), before);
}

const Target mount_target("mounts", check_mount);

}  // namespace
}  // namespace envd::fuzz
