// ListDir
#include "fs/listing.hpp"

#include <algorithm>

#include "agent/dialects/seacloud.hpp"
#include "agent/files/convert.hpp"
#include "agent/files/handlers.hpp"
#include "agent/files/transfer.hpp"

namespace envd::agent {
namespace {

constexpr std::size_t page_size = 256;
constexpr std::size_t page_bytes = 256 << 10;  // paths and metadata can be long

struct Page {
  msg::ListDirResponse message;
  std::shared_ptr<fs::Listing> rest;  // null on the last page
};

// Gives whether there may be more.
Result<bool> fill(Page& page, fs::Listing& listing) {
  for (std::size_t bytes = 0; page.message.entries.size() < page_size && bytes < page_bytes;) {
    TRY_LET(entry, listing.next());
    if (!entry) return false;
    bytes += entry->footprint();
    page.message.entries.push_back(to_message(std::move(*entry)));
  }
  return true;
}

Result<Page> first_page(const fs::Caller& caller, const msg::ListDirRequest& request, std::size_t max_entries) {
  TRY_LET(listing, fs::Listing::open(caller, request.path, std::max(request.depth, 1U), max_entries));
  Page page;
  TRY_LET(has_more, fill(page, listing));
  if (has_more) page.rest = share_off_loop(std::move(listing));
  return page;
}

Result<Page> next_page(const std::shared_ptr<fs::Listing>& listing) {
  Page page;
  page.message.entries.reserve(page_size);
  TRY_LET(has_more, fill(page, *listing));
  if (has_more) page.rest = listing;
  return page;
}

}  // namespace

Task<Result<>> list_directory(Call& call, msg::ListDirRequest request, Pages<msg::ListDirResponse> pages) {
  CO_TRY_LET(caller, caller_of(call));
  auto open = [caller = std::move(caller), request = std::move(request),
               most = call.agent.options.limits.listing_entries] { return first_page(caller, request, most); };
  CO_TRY_LET(page, co_await blocking(open));
  if (page.message.entries.empty() && seacloud::answer_empty_listing(call)) co_return {};
  if (!page.rest) {
    pages.send_only(page.message);
    co_return {};
  }
  while (page.rest) {
    // The next page is read while this one is encoded and sent.
    auto read = [listing = std::move(page.rest)] { return next_page(listing); };
    auto reading = blocking(read);
    reading.start();
    CO_TRY(co_await pages.send(page.message));
    CO_TRY_LET(next, co_await reading);
    page = std::move(next);
  }
  co_return co_await pages.send(page.message);
}

}  // namespace envd::agent
