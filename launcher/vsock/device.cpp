#include "launcher/vsock/device.hpp"

#include <linux/virtio_config.h>
#include <sys/eventfd.h>

#include "base/log.hpp"
#include "launcher/vsock/transport.hpp"

namespace envd::vsock {
namespace {

using vhost_user::Message;
using vhost_user::Request;
using vhost_user::to_payload;

constexpr std::uint64_t indirect_descriptors = 1ULL << 28;
constexpr std::uint64_t our_features =
    (1ULL << VIRTIO_F_VERSION_1) | indirect_descriptors | vhost_user::has_protocol_features;
constexpr std::uint64_t our_protocol_features = vhost_user::protocol_reply_ack | vhost_user::protocol_config;

constexpr int max_violations_logged = 10;  // a guest could otherwise fill the host's disk

Fd take_file(Message& message) { return message.files.empty() ? Fd() : std::move(message.files.front()); }

void interrupt(const Fd& call) {
  if (call) ::eventfd_write(call.get(), 1);
}

}  // namespace

// Queues point into the memory and follow the layout, so they are closed while a request may change either.
Result<Device::Reply> Device::handle(Message& message) {
  close_queues();
  auto reply = apply(message);
  if (!reply) {
    const auto number = static_cast<std::uint32_t>(message.request);
    return reply.error().with_context(fmt::format("vhost-user request {}", number)).with_code(Code::internal);
  }
  if (const Result<> opened = open_queues(); !opened) give_up_on_driver(opened.error());
  if (!*reply && message.wants_ack) return to_payload(std::uint64_t{0});
  return reply;
}

Result<Device::Reply> Device::apply(Message& message) {
  switch (message.request) {
    case Request::get_features: return to_payload(our_features);
    case Request::get_protocol_features: return to_payload(our_protocol_features);
    case Request::get_config: return config(message);
    case Request::set_features: {
      TRY_LET(features, message.read<std::uint64_t>());
      features_ = features;
      return Reply();
    }
    case Request::set_mem_table: TRY(set_memory(message)); return Reply();
    case Request::set_vring_num:
    case Request::set_vring_addr:
    case Request::set_vring_base:
    case Request::get_vring_base:
    case Request::set_vring_kick:
    case Request::set_vring_call:
    case Request::set_vring_enable: return apply_to_ring(message);
    case Request::set_owner:
    case Request::reset_owner:
    case Request::set_protocol_features:
    case Request::set_vring_err: return Reply();
    case Request::none: break;
  }
  return fail(Code::unimplemented, "it is not supported");
}

Result<Device::Reply> Device::apply_to_ring(Message& message) {
  TRY_LET(state, message.read<vhost_user::VringState>());
  const std::size_t index = state.index & 0xFF;  // the next bit says that no eventfd is attached
  if (index >= rings_.size()) return fail(Code::invalid_argument, "there is no queue {}", index);
  Ring& ring = rings_[index];
  switch (message.request) {
    case Request::set_vring_num: ring.layout.size = state.value; break;
    case Request::set_vring_addr: {
      TRY_LET(at, message.read<vhost_user::VringAddresses>());
      ring.layout = {
          .size = ring.layout.size, .descriptors = at.descriptors, .available = at.available, .used = at.used};
      break;
    }
    case Request::set_vring_base:
      if (state.value != ring.position) multiplexer_.forget_connections();
      ring.position = state.value;
      break;
    case Request::set_vring_kick: ring.kick = take_file(message); break;
    case Request::set_vring_call:
      ring.call = take_file(message);
      if (ring.kick) interrupt(ring.call);  // QEMU may no longer have been watching the previous one
      break;
    case Request::set_vring_enable: ring.enabled = state.value != 0; break;
    case Request::get_vring_base:
      ring.kick = Fd();
      driver_is_broken_ = false;
      return to_payload(vhost_user::VringState{state.index, ring.position});
    default: break;
  }
  return Reply();
}

Result<> Device::set_memory(const Message& message) {
  TRY_LET(table, message.read<vhost_user::MemoryTable>());
  if (table.count != message.files.size()) return fail(Code::invalid_argument, "each region needs one file");
  memory_ = {};
  for (std::size_t i = 0; i < table.count; ++i) {
    TRY_LET(region, message.read<Region>(sizeof table + i * sizeof(Region)));
    TRY(memory_.map(region, message.files[i].get()));
  }
  return {};
}

Result<Device::Reply> Device::config(const Message& message) const {
  TRY_LET(range, message.read<vhost_user::ConfigRange>());
  const std::string whole = to_payload(virtio_vsock_config{guest_cid_});
  if (std::size_t{range.offset} + range.size > whole.size()) return std::string();  // an empty payload means failure
  return to_payload(range) + whole.substr(range.offset, range.size);
}

Result<> Device::open_queues() {
  const bool must_be_enabled = features_ & vhost_user::has_protocol_features;
  const auto runs = [&](const Ring& ring) { return ring.kick && (ring.enabled || !must_be_enabled); };
  if (driver_is_broken_ || !runs(rings_[rx]) || !runs(rings_[tx])) return {};
  for (const Queue queue : {rx, tx}) {
    Ring& ring = rings_[queue];
    const auto access = queue == rx ? Virtqueue::Access::write : Virtqueue::Access::read;
    TRY_LET(opened, Virtqueue::open(memory_, ring.layout, access, ring.position));
    ring.queue = opened;
  }
  multiplexer_.set_driver_ready(true);
  return {};
}

void Device::close_queues() {
  for (Ring& ring : rings_) {
    if (ring.queue) ring.position = ring.queue->position();
    ring.queue.reset();
  }
}

bool Device::run() {
  if (!rings_[rx].queue) return false;
  const Result<bool> more = exchange_packets(*rings_[rx].queue, *rings_[tx].queue, multiplexer_, guest_cid_);
  for (Ring& ring : rings_) {
    if (ring.queue->take_interrupt()) interrupt(ring.call);
  }
  if (!more) give_up_on_driver(more.error());
  return more && *more;
}

void Device::give_up_on_driver(const Error& violation) {
  if (violations_logged_ < max_violations_logged) {
    ++violations_logged_;
    log::warn("the guest's vsock driver is not served until it resets the device", {{"error", violation.message}});
  }
  close_queues();
  driver_is_broken_ = true;
  multiplexer_.set_driver_ready(false);
  multiplexer_.forget_connections();
}

}  // namespace envd::vsock
