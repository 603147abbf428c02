#include "search/grep.hpp"

#include <sched.h>

#include <algorithm>
#include <future>
#include <limits>

#include "fs/path.hpp"
#include "search/grep_page.hpp"

namespace envd::search {
namespace {

// Threads count the matches in a batch of files, in any order. Then one thread rereads the files that the page needs.
constexpr std::size_t batch_size = 256;
// Each file of a batch keeps its directory open.
constexpr int max_directories_in_batch = 32;
constexpr int max_threads = 8;

struct Candidate {
  fs::Place place;
  Result<std::int64_t> matches = 0;
};
using Batch = std::vector<Candidate>;

int thread_count() {
  cpu_set_t cpus;
  return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? std::min(CPU_COUNT(&cpus), max_threads) : max_threads;
}

bool is_binary(const Error& error) { return error.code == Code::failed_precondition && error.os_error == 0; }

class Search {
 public:
  Search(const GrepQuery& query, const Regex& regex, const fs::Cancelled& cancelled)
      : query_(query), regex_(regex), cancelled_(cancelled), page_(query, regex) {}

  Result<GrepResult> in_file(const fs::Place& place) && {
    TRY_LET(matches, count_matches(place, buffers_.front()));
    TRY(add_to_page(place, matches));
    GrepResult result = std::move(page_).finish();
    result.searched = 1;
    return result;
  }

  Result<GrepResult> in_tree(SourceWalk& walk) && {
    std::int64_t searched = 0;
    std::int64_t unreadable = 0;
    TRY_LET(batch, next_batch(walk));
    while (!batch.empty() && !page_.is_full()) {
      TRY_LET(next, count_while_walking(batch, walk));
      for (const auto& [place, matches] : batch) {
        if (page_.is_full()) break;
        ++searched;
        const auto added = matches ? add_to_page(place, *matches) : matches.error();
        unreadable += !added && !is_binary(added.error()) && !fs::has_vanished(added.error());
      }
      batch = std::move(next);
    }
    GrepResult result = std::move(page_).finish();
    result.searched = searched;
    result.unreadable = unreadable + walk.unreadable();
    return result;
  }

 private:
  // Stops when `visit` returns false.
  template <class Visit>
  Result<> for_each_block(const fs::Place& place, fs::LineBuffer& buffer, Visit visit) const {
    using enum fs::LineBuffer::Blocks;
    TRY_LET(file, fs::TextFile::open(place));
    buffer.start(file, query_.regex.is_multiline ? whole_file : lines);
    while (!cancelled_) {
      TRY_LET(block, buffer.next());
      if (block.empty() || !visit(fs::drop_carriage_returns(block))) return {};
    }
    return fail(Code::canceled, "the search was cancelled");
  }

  // Stops counting at as many matches as the page can use.
  Result<std::int64_t> count_matches(const fs::Place& place, fs::LineBuffer& buffer) const {
    std::int64_t enough = std::numeric_limits<std::int64_t>::max();
    if (query_.output == GrepQuery::Output::files) enough = 1;
    if (query_.output == GrepQuery::Output::lines) enough = page_.entries_wanted();
    std::int64_t count = 0;
    TRY(for_each_block(place, buffer, [&](std::string_view text) {
      for (std::size_t from = 0; count < enough; ++count) {
        const auto matching = regex_.next_matching_lines(text, from);
        if (!matching) break;
        from = matching->data() - text.data() + matching->size();
      }
      return count < enough;
    }));
    return count;
  }

  Result<> add_to_page(const fs::Place& place, std::int64_t matches) {
    if (matches == 0) return {};
    if (query_.output != GrepQuery::Output::lines) {
      page_.add_file(place.path(), query_.output == GrepQuery::Output::counts ? matches : 0);
      return {};
    }
    if (page_.skip(matches)) return {};
    page_.begin_file(place.path());
    return for_each_block(place, buffers_.front(), [this](std::string_view text) {
      page_.add_block(text);
      return !page_.is_full();
    });
  }

  Result<Batch> next_batch(SourceWalk& walk) const {
    Batch batch;
    std::string directory;
    for (int directories = 0; batch.size() < batch_size && directories < max_directories_in_batch;) {
      TRY_LET(has_more, walk.next(cancelled_));
      if (!has_more) break;
      if (!walk.current().is_regular_file()) continue;
      batch.push_back({walk.current().place()});
      const std::string_view parent = fs::parent_of(walk.current().relative_path());
      if (parent == directory) continue;
      directory = parent;
      ++directories;
    }
    return batch;
  }

  // Counts the matches in `batch` while walking ahead, and returns the next batch.
  Result<Batch> count_while_walking(Batch& batch, SourceWalk& walk) {
    std::atomic<std::size_t> taken = 0;
    const auto work = [&](fs::LineBuffer* buffer) {
      for (std::size_t index = taken++; index < batch.size(); index = taken++) {
        batch[index].matches = count_matches(batch[index].place, *buffer);
      }
    };
    std::vector<std::future<void>> helpers;
    for (std::size_t index = 1; index < buffers_.size(); ++index) {
      helpers.push_back(std::async(work, &buffers_[index]));  // runs deferred if no thread can be started
    }
    auto next = next_batch(walk);
    work(&buffers_.front());
    for (std::future<void>& helper : helpers) helper.get();
    return next;
  }

  const GrepQuery& query_;
  const Regex& regex_;
  const fs::Cancelled& cancelled_;
  GrepPage page_;
  std::vector<fs::LineBuffer> buffers_ = std::vector<fs::LineBuffer>(thread_count());
};

}  // namespace

Result<GrepResult> grep(const fs::Caller& caller, const GrepQuery& query, const fs::Cancelled& cancelled) {
  RegexOptions options = query.regex;
  options.cancelled = &cancelled;
  TRY_LET(regex, Regex::compile(query.pattern, options));
  TRY_LET(full, caller.expand(query.path));
  TRY_LET(top, fs::resolve(caller, full));
  TRY_LET(status, top.status());
  if (!S_ISDIR(status.st_mode)) return Search(query, regex, cancelled).in_file(top);
  TRY_LET(walk, SourceWalk::open(caller, top, query.scope));
  return Search(query, regex, cancelled).in_tree(walk);
}

}  // namespace envd::search
