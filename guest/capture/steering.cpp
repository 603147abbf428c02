#include "guest/capture/steering.hpp"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <vector>

#include "rpc/egress.hpp"

namespace envd::guest {
namespace {

constexpr std::uint32_t tcp_slot = 0;
constexpr std::uint32_t udp_slot = 1;
constexpr std::uint32_t max_own_addresses = 1024;

// bpf() fails unless all unused fields are zero.
bpf_attr blank_attributes() {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);
  return attributes;
}

int bpf(bpf_cmd command, bpf_attr& attributes) {
  return static_cast<int>(::syscall(SYS_bpf, command, &attributes, sizeof attributes));
}

std::uint64_t pointer(const void* to) { return reinterpret_cast<std::uintptr_t>(to); }

Result<Fd> make(bpf_cmd command, bpf_attr attributes, std::string_view what) {
  Fd made(bpf(command, attributes));
  if (!made) return os_error(errno, "{}", what);
  return made;
}

// Keys and values are 32 bits.
Result<Fd> make_map(bpf_map_type type, std::uint32_t entries, std::uint32_t flags) {
  bpf_attr attributes = blank_attributes();
  attributes.map_type = type;
  attributes.key_size = attributes.value_size = sizeof(std::uint32_t);
  attributes.max_entries = entries;
  attributes.map_flags = flags;
  return make(BPF_MAP_CREATE, attributes, "create a BPF map");
}

Result<> change_map(bpf_cmd command, const Fd& map, std::uint32_t key, int value = 0) {
  bpf_attr attributes = blank_attributes();
  attributes.map_fd = map.get();
  attributes.key = pointer(&key);
  if (command == BPF_MAP_UPDATE_ELEM) attributes.value = pointer(&value);
  if (bpf(command, attributes) < 0) return os_error(errno, "change a BPF map");
  return {};
}

// Just enough of an assembler for one program, whose branches either skip ahead or jump to the exit.
class Program {
 public:
  enum Register : std::uint8_t { result = 0, first = 1, second = 2, third = 3, context = 6, socket = 7, frame = 10 };

  void copy(Register to, Register from) { emit(BPF_ALU64 | BPF_MOV | BPF_X, to, from); }
  void compute(int operation, Register on, std::int32_t value) { emit(BPF_ALU64 | operation, on, result, 0, value); }
  void load(Register to, std::size_t field) { emit(BPF_LDX | BPF_W | BPF_MEM, to, context, static_cast<int>(field)); }
  void call(bpf_func_id helper) { emit(BPF_JMP | BPF_CALL, result, result, 0, helper); }
  void skip_if(int test, Register on, std::int32_t value, int count) { emit(BPF_JMP | test, on, result, count, value); }
  void leave_if(int test, Register on, std::int32_t value) {
    exits_.push_back(code_.size());
    skip_if(test, on, value, 0);
  }
  void look_up(const Fd& map, Register key) {
    emit(BPF_STX | BPF_W | BPF_MEM, frame, key, -4);
    copy(second, frame);
    compute(BPF_ADD, second, -4);
    emit(BPF_LD | BPF_DW, first, static_cast<Register>(BPF_PSEUDO_MAP_FD), 0, map.get());
    emit(0, result, result);  // the upper half of that 64-bit load
    call(BPF_FUNC_map_lookup_elem);
  }
  std::vector<bpf_insn> finish() {
    for (const std::size_t at : exits_) code_[at].off = static_cast<std::int16_t>(code_.size() - at - 1);
    compute(BPF_MOV, result, SK_PASS);
    emit(BPF_JMP | BPF_EXIT, result, result);
    return std::move(code_);
  }

 private:
  void emit(int code, Register to, Register from, int offset = 0, std::int32_t value = 0) {
    code_.push_back({static_cast<std::uint8_t>(code), to, from, static_cast<std::int16_t>(offset), value});
  }

  std::vector<bpf_insn> code_;
  std::vector<std::size_t> exits_;
};

// Exiting with no socket assigned lets the kernel do its usual socket lookup.
std::vector<bpf_insn> assemble(const Fd& sockets, const Fd& exempt) {
  using enum Program::Register;
  Program p;
  p.copy(context, first);
  p.load(third, offsetof(bpf_sk_lookup, family));
  p.leave_if(BPF_JNE, third, AF_INET);

  p.load(third, offsetof(bpf_sk_lookup, local_ip4));
  p.copy(second, third);
  p.compute(BPF_AND, second, static_cast<std::int32_t>(htonl(IN_CLASSA_NET)));
  p.leave_if(BPF_JEQ, second, static_cast<std::int32_t>(htonl(INADDR_LOOPBACK & IN_CLASSA_NET)));
  p.look_up(exempt, third);
  p.leave_if(BPF_JNE, result, 0);

  p.compute(BPF_MOV, third, tcp_slot);
  p.load(second, offsetof(bpf_sk_lookup, protocol));
  p.skip_if(BPF_JEQ, second, IPPROTO_TCP, 3);
  p.compute(BPF_MOV, third, udp_slot);
  p.load(second, offsetof(bpf_sk_lookup, local_port));
  p.leave_if(BPF_JNE, second, dns_port);

  p.look_up(sockets, third);
  p.leave_if(BPF_JEQ, result, 0);
  p.copy(socket, result);
  p.copy(first, context);
  p.copy(second, socket);
  p.compute(BPF_MOV, third, 0);
  p.call(BPF_FUNC_sk_assign);
  p.copy(first, socket);
  p.call(BPF_FUNC_sk_release);
  return p.finish();
}

Result<Fd> load(const std::vector<bpf_insn>& code) {
  bpf_attr attributes = blank_attributes();
  attributes.prog_type = BPF_PROG_TYPE_SK_LOOKUP;
  attributes.expected_attach_type = BPF_SK_LOOKUP;
  attributes.insns = pointer(code.data());
  attributes.insn_cnt = code.size();
  attributes.license = pointer("Apache-2.0");
  return make(BPF_PROG_LOAD, attributes, "load the sk_lookup program");
}

Result<Fd> open_network_namespace() { return open_at(AT_FDCWD, "/proc/self/ns/net", O_RDONLY); }

}  // namespace

bool can_steer() {
  const Result<Fd> network = open_network_namespace();
  if (!network) return false;
  bpf_attr attributes = blank_attributes();
  attributes.query.target_fd = network->get();
  attributes.query.attach_type = BPF_SK_LOOKUP;
  return bpf(BPF_PROG_QUERY, attributes) == 0;
}

Result<Steering> Steering::attach(int tcp_listener, int udp_socket, const std::set<in_addr_t>& own_addresses) {
  TRY_LET(sockets, make_map(BPF_MAP_TYPE_SOCKMAP, 2, 0));
  TRY_LET(exempt, make_map(BPF_MAP_TYPE_HASH, max_own_addresses, BPF_F_NO_PREALLOC));
  TRY(change_map(BPF_MAP_UPDATE_ELEM, sockets, tcp_slot, tcp_listener));
  TRY(change_map(BPF_MAP_UPDATE_ELEM, sockets, udp_slot, udp_socket));
  TRY_LET(program, load(assemble(sockets, exempt)));
  Steering steering;
  steering.sockets_ = std::move(sockets);
  steering.exempt_map_ = std::move(exempt);
  TRY(steering.exempt(own_addresses));

  TRY_LET(network, open_network_namespace());
  bpf_attr attributes = blank_attributes();
  attributes.link_create.prog_fd = program.get();
  attributes.link_create.target_fd = network.get();
  attributes.link_create.attach_type = BPF_SK_LOOKUP;
  TRY_LET(link, make(BPF_LINK_CREATE, attributes, "attach the sk_lookup program"));
  steering.link_ = std::move(link);
  return steering;
}

Steering::State Steering::save() const {
  return {handover::keep(sockets_.get()),
          handover::keep(exempt_map_.get()),
          handover::keep(link_.get()),
          {exempt_.begin(), exempt_.end()}};
}

Steering Steering::adopt(const State& state) {
  Steering steering;
  steering.sockets_ = handover::take(state.sockets);
  steering.exempt_map_ = handover::take(state.exempt_map);
  steering.link_ = handover::take(state.link);
  steering.exempt_.insert(state.exempt.begin(), state.exempt.end());
  return steering;
}

Result<> Steering::exempt(const std::set<in_addr_t>& own_addresses) {
  std::erase_if(exempt_, [&](in_addr_t address) {
    return !own_addresses.contains(address) && change_map(BPF_MAP_DELETE_ELEM, exempt_map_, address);
  });
  for (const in_addr_t address : own_addresses) {
    TRY(change_map(BPF_MAP_UPDATE_ELEM, exempt_map_, address));
    exempt_.insert(address);
  }
  return {};
}

}  // namespace envd::guest
