#include "bridge/reload/mailbox.hpp"

#include "base/log.hpp"

namespace envd::bridge::reload {

void Mailbox::post(Notice notice, std::vector<Fd> descriptors) {
  unsent_.emplace_back(std::move(notice), std::move(descriptors));
  if (sending_.size() == 0) sending_.spawn(send_all());
}

Task<> Mailbox::send_all() {
  for (; !unsent_.empty(); unsent_.pop_front()) {
    std::vector<int> numbers;
    for (const Fd& descriptor : unsent_.front().second) numbers.push_back(descriptor.get());
    const Result<> sent = co_await channel_.send(unsent_.front().first, std::move(numbers));
    if (!sent && !channel_.is_closed()) log::error("cannot reach the other process", {{"error", sent.error().message}});
  }
}

}  // namespace envd::bridge::reload
