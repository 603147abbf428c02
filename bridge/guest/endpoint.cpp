#include "bridge/guest/endpoint.hpp"

namespace envd::bridge {

Endpoint::OpenRequest::OpenRequest(Endpoint& endpoint, Caller caller) : endpoint_(endpoint), caller_(caller) {
  ++endpoint_.open_;
  if (caller_ != Caller::authenticated) ++endpoint_.open_without_token_;
  if (caller_ != Caller::unauthenticated) ++endpoint_.open_uses_;
}

Endpoint::OpenRequest::~OpenRequest() {
  --endpoint_.open_;
  if (caller_ != Caller::authenticated) --endpoint_.open_without_token_;
  if (caller_ == Caller::unauthenticated) return;
  --endpoint_.open_uses_;
  endpoint_.note_use();
}

void Endpoint::set_access(Access access) {
  access_ = std::move(access);
  changed_.notify();
}

Task<> Endpoint::until_private() {
  while (access_.public_traffic) co_await changed_.wait();
}

void Endpoint::replace_guest(std::shared_ptr<Guest> guest) {
  if (guest_) guest_->retire();
  guest_ = std::move(guest);
  changed_.notify();
}

bool Endpoint::has_room(Caller caller, std::size_t limit) const {
  return open_ < limit && (caller == Caller::authenticated || open_without_token_ < limit - limit / 4);
}

}  // namespace envd::bridge
