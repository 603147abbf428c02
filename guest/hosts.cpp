#include "guest/hosts.hpp"

#include <array>
#include <climits>
#include <vector>

#include "base/text.hpp"
#include "guest/files.hpp"

namespace envd::guest {

std::string with_host(std::string_view hosts, std::string_view name, std::string_view address) {
  auto all = split(strip_bom(hosts), '\n');
  if (!all.empty() && all.back().empty()) all.pop_back();

  std::string edited;
  for (const std::string_view line : all) {
    const std::string_view entry = cut(line, '#').first;
    const auto fields = words(entry);
    std::vector<std::string> kept;
    for (const std::string_view field : fields) {
      if (!equals_ignoring_case(field, name)) kept.emplace_back(field);
    }
    if (kept.size() == fields.size()) {
      edited.append(line).push_back('\n');
    } else if (kept.size() > 1) {
      if (entry.size() < line.size()) kept.emplace_back(line.substr(entry.size()));
      edited.append(join(kept, " ")).push_back('\n');
    }
  }
  return edited + fmt::format("{} {}\n", address, name);
}

Result<> set_host(std::string_view name, std::string_view address) {
  TRY_LET(hosts, read_if_present("/etc/hosts"));
  return put_file("/etc/hosts", with_host(hosts, name, address));
}

bool is_hostname(std::string_view name) {
  return name.size() <= HOST_NAME_MAX &&
         to_lower(name).find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string::npos;
}

std::string hostname() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), name.size());
  return name.data();
}

Result<> rename_machine(std::string_view name) {
  if (::sethostname(name.data(), name.size()) < 0) return os_error(errno, "set the hostname");
  return set_host(name, "127.0.1.1");
}

}  // namespace envd::guest
