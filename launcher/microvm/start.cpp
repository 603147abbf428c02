#include "launcher/microvm/start.hpp"

#include "base/secret.hpp"
#include "base/text.hpp"
#include "launcher/files.hpp"
#include "launcher/microvm/base.hpp"
#include "launcher/microvm/image.hpp"
#include "launcher/microvm/prepare.hpp"
#include "launcher/microvm/saving.hpp"
#include "launcher/remove_tree.hpp"

namespace envd::launcher {
namespace {

constexpr std::string_view token_file = "token";  // in a warm image: the token that its agent holds

Result<Started> boot(Vmm& vmm, const Template& base, std::string_view token_hash) {
  TRY_LET(description, clone_image(base, vmm.directory(), vmm.has_overlays()));
  TRY(vmm.boot(description, token_hash));
  TRY_LET(address, vmm.run(description));
  return Started{std::move(description), address};
}

// The launcher is never given a sandbox's token, so it uses one of its own, which the bridge then replaces.
Result<Started> boot_and_prepare(Vmm& vmm, const Template& base, const StartOptions& options) {
  const std::string token = to_hex(random_bytes(32));
  TRY_LET(started, boot(vmm, base, to_hex(sha512(token))));
  TRY(prepare_guest(vmm, {started.address, token}, base, options.egress_certificate));
  started.previous_token = token;
  return std::move(started);
}

Result<Started> start_cold(Vmm& vmm, const Template& base, const StartOptions& options) {
  if (base.start_command.empty() && base.ready_command.empty()) return boot(vmm, base, options.token_hash);
  if (options.rotates_token) return boot_and_prepare(vmm, base, options);
  return fail(Code::unimplemented, "a template with a start or ready command needs a caller that sends rotatesToken");
}

Result<> reset(Vmm& vmm) {
  TRY(vmm.kill());
  return clear_image(vmm.directory());
}

// The image is staged in the sandbox's directory, so that killing the sandbox cleans up after a launcher that died
// here.
Result<> make_warm_image(Vmm& vmm, const Base& base, const Template& description, std::string_view name,
                         const StartOptions& options) {
  TRY_LET(started, boot_and_prepare(vmm, description, options));
  TRY(freeze_workload({started.address, started.previous_token}));
  TRY_LET(staged, stage_save(vmm, started.description, true));
  TRY(clone_image(started.description, staged));
  TRY(write_file(path_in(staged, token_file), started.previous_token));
  TRY(reset(vmm));
  return publish_image(staged, base.description.directory, name);
}

// Calls that have waited for another call's attempt share its outcome, instead of each retrying and failing in turn.
Result<> make_warm_image_once(Vmm& vmm, const Base& base, const Template& description, std::string_view name,
                              const StartOptions& options) {
  const std::string failure_path = path_in(base.description.directory, "failure");  // "SANDBOX MESSAGE"
  const auto earlier = read_file(failure_path);
  const Result<Fd> lock = base.lock();
  TRY(lock);
  if (exists(path_in(base.description.directory, name))) return {};
  if (const auto failure = read_file(failure_path); failure && (!earlier || *failure != *earlier)) {
    return Error(Code::internal, std::string(cut(*failure, ' ').second));
  }
  Result<> made = make_warm_image(vmm, base, description, name, options);
  if (!made)
    std::ignore =
        replace_file(failure_path, fmt::format("{} {}", base_name(vmm.directory()), made.error().message), 0600);
  return made;
}

Result<Started> restore_warm_image(Vmm& vmm, const std::string& directory) {
  TRY_LET(token, read_file(path_in(directory, token_file)));
  TRY_LET(image, Template::load(directory));
  if (!has_memory(directory)) return fail(Code::internal, "{} has no memory", directory);
  TRY_LET(started, start_from_image(vmm, image, ""));
  started.previous_token = token;
  return std::move(started);
}

Result<> check_can_be_warm(const Vmm& vmm, const Template& saved, const Template& wanted, const StartOptions& options) {
  TRY(check_outlives_vmm(vmm, wanted));
  if (!options.rotates_token) return fail(Code::unimplemented, "the caller did not send rotatesToken");
  if (wanted.cpu_count == saved.cpu_count && wanted.memory_mb == saved.memory_mb) return {};
  return fail(Code::unimplemented, "it is saved with {} CPUs and {} MiB, and {} and {} were asked for", saved.cpu_count,
              saved.memory_mb, wanted.cpu_count, wanted.memory_mb);
}

Result<Started> start_warm(Vmm& vmm, const Base& base, const Template& wanted, std::string_view template_name,
                           const StartOptions& options) {
  const auto cold_because = [&](const Error& reason) {
    // Later lines are the guest's console.
    warn(fmt::format("template {} boots cold: {}", template_name, cut(reason.message, '\n').first));
    return start_cold(vmm, wanted, options);
  };
  if (const Result<> able = check_can_be_warm(vmm, base.description, wanted, options); !able)
    return cold_because(able.error());

  const std::string name = fmt::format("warm-{}{}", vmm.name(), options.egress_certificate.empty() ? "" : "-egress");
  const std::string image = path_in(base.description.directory, name);
  if (!exists(image)) {
    if (const Result<> room = check_room(wanted); !room) return cold_because(room.error());
    TRY(make_warm_image_once(vmm, base, wanted, name, options));
  }
  auto restored = restore_warm_image(vmm, image);
  if (restored) return restored;

  TRY(reset(vmm));
  TRY_LET(booted, cold_because(restored.error().with_context("its saved state did not load")));
  // The VMM works, so the image is at fault: another version may have saved it. The next create makes a new one.
  const std::string discarded = path_in(vmm.directory(), "discarded");
  if (move_path(image, discarded)) TRY(remove_tree(discarded));
  return std::move(booted);
}

}  // namespace

Result<Started> start_from_template(Vmm& vmm, const Template& source, const MachineSize& size,
                                    const StartOptions& options) {
  TRY_LET(base, Base::of(source));
  Template wanted = base.description;
  wanted.cpu_count = size.cpu_count;
  wanted.memory_mb = size.memory_mb;
  vmm.adapt(wanted);
  TRY_LET(started, wanted.warm ? start_warm(vmm, base, wanted, base_name(source.directory), options)
                               : start_cold(vmm, wanted, options));
  started.build_id = base.build_id;
  return std::move(started);
}

Result<Started> start_from_image(Vmm& vmm, const Template& image, std::string_view token_hash) {
  TRY_LET(description, clone_image(image, vmm.directory()));
  TRY(has_memory(image.directory) ? vmm.load(description, image.directory) : vmm.boot(description, token_hash));
  TRY_LET(address, vmm.run(description));
  return Started{std::move(description), address};
}

}  // namespace envd::launcher
