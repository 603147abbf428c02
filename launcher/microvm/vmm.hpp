// What a microVM launcher needs of its VMM. An object serves one sandbox's directory, for one call of the launcher.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "launcher/daemon.hpp"
#include "launcher/template.hpp"

namespace envd::launcher {

inline constexpr int agent_port = 49983;

class Vmm {
 public:
  explicit Vmm(std::string directory) : directory_(std::move(directory)) {}
  Vmm(const Vmm&) = delete;
  Vmm& operator=(const Vmm&) = delete;
  virtual ~Vmm() = default;

  const std::string& directory() const { return directory_; }
  Daemon process() const { return {directory_, name()}; }

  virtual std::string_view name() const = 0;
  // Removes the template's settings that this VMM ignores.
  virtual void adapt(Template&) const {}
  // Whether it can put a qcow2 overlay on a shared disk. If not, each guest needs a copy.
  virtual bool has_overlays() const = 0;
  // Fails with the reason if it cannot save such a guest's memory.
  virtual Result<> check_can_save(const Template&) const { return {}; }
  // Whether the guest has no network access except through the bridge.
  virtual bool is_isolated(const Template&) const { return true; }

  // Both start the VMM on the files in the sandbox's directory, and are followed by `run`. After `load` the guest is
  // stopped, and the files in `saved` may be removed.
  virtual Result<> boot(const Template& description, std::string_view token_hash) = 0;
  virtual Result<> load(const Template& description, const std::string& saved) = 0;
  // Stops the guest, and writes its memory and devices into a directory.
  virtual Result<> save(const Template& description, const std::string& into) = 0;
  // Lets the guest run, even if a save has failed or was cut short. Gives the agent's address.
  virtual Result<std::string> run(const Template& description) = 0;

  virtual GuestStatus inspect() const = 0;
  // Ends all of the guest's processes, after which it can be started again.
  virtual Result<> kill() = 0;

 protected:
  // A VMM that drops its connection is about to exit, so this returns its exit reason in place of `error` if it does.
  Error explain(const Error& error) const;

 private:
  std::string directory_;
};

using OpenVmm = std::unique_ptr<Vmm> (*)(const std::string& directory);

// `own` are the VMM's own arguments. The template's come after them.
Result<std::string> kernel_command_line(const Template& description, std::string_view own, std::string_view token_hash);

}  // namespace envd::launcher
