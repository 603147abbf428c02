#include "process/output_log.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include <catch2/catch.hpp>

#include "base/gzip.hpp"
#include "process/output.hpp"

using namespace envd::process;

namespace {

// Runs a log beside a model that simply keeps everything.
class Comparison {
 public:
  explicit Comparison(unsigned seed) : random_(seed), log_(1 + below(seed % 2 ? 300 : 200'000)) {}

  void step() {
    switch (below(11)) {
      case 0: attach(); break;
      case 1: cut(); break;
      case 2: squeeze(); break;
      case 10: pack(); break;
      case 3:
      case 4:
      case 5: write(); break;
      default: read();
    }
    check(log_.end() == bytes_.size());
    // The whole window is retained, unless the budget reclaimed memory.
    check(log_.begin() <= std::max(given_up_, bytes_.size() - std::min(bytes_.size(), log_.window())));
    check(log_.footprint() <= 2 * log_.window() + 3 * OutputLog::largest_piece);
  }

  std::size_t failures = 0;
  std::size_t gaps = 0;
  std::size_t pieces = 0;
  std::size_t packs = 0;

 private:
  struct Follower {
    OutputLog::Reader reader;
    std::uint64_t offset;
    std::uint64_t gap_size;
  };

  std::size_t below(std::size_t bound) { return random_() % bound; }
  void check(bool holds) { failures += !holds; }

  void write() {
    if (!log_.wants_more(below(8) == 0)) {
      check(std::any_of(followers_.begin(), followers_.end(), [&](auto& one) { return one.offset < bytes_.size(); }));
      return;
    }
    const auto channel = static_cast<Channel>(below(2));
    std::string piece(1 + below(below(20) ? 40 : OutputLog::largest_piece >> below(4)), '\0');
    std::generate(piece.begin(), piece.end(), [next = below(256)]() mutable { return static_cast<char>(next += 7); });
    log_.append(channel, piece);
    bytes_ += piece;
    channels_.append(piece.size(), static_cast<char>(channel));
  }

  void attach() {
    const auto offset = below(3) ? std::optional(below(bytes_.size() + 1)) : std::nullopt;
    const std::uint64_t start = offset.value_or(taken_);
    followers_.push_back({log_.attach(offset), start, log_.begin() - std::min(log_.begin(), start)});
  }

  void cut() {
    while (!followers_.empty() && below(3)) {
      const auto gone = followers_.begin() + static_cast<std::ptrdiff_t>(below(followers_.size()));
      log_.detach(gone->reader);
      followers_.erase(gone);
    }
  }

  void squeeze() {
    if (below(20) != 0) return;
    log_.shrink_to(below(log_.footprint() + 1));
    given_up_ = log_.begin();
  }

  void pack() {
    const auto block = log_.next_to_pack(below(bytes_.size() + 1));
    if (!block) return;
    std::string gzipped = envd::Gzip().step(block->bytes, true);
    if (below(2)) step();  // the log may change while the thread pool compresses a block
    log_.pack(block->offset, block->bytes.size(), std::move(gzipped));
    ++packs;
  }

  void read() {
    if (followers_.empty()) return;
    Follower& one = followers_[below(followers_.size())];
    const OutputLog::Next next = log_.take(one.reader);
    if (const auto* gap = std::get_if<Gap>(&next)) {
      check(gap->offset == one.offset && gap->size == one.gap_size && gap->size > 0);
      one.offset += std::exchange(one.gap_size, 0);
      ++gaps;
    } else if (const auto* piece = std::get_if<Piece>(&next)) {
      const std::size_t size = piece->bytes.size();
      check(piece->offset == one.offset && size > 0 && piece->bytes == bytes_.substr(one.offset, size));
      check(channels_.substr(one.offset, size) == std::string(size, static_cast<char>(piece->channel)));
      taken_ = std::max(taken_, one.offset += size);
      ++pieces;
    } else {
      check(one.offset == bytes_.size());
    }
  }

  std::mt19937 random_;
  OutputLog log_;
  std::string bytes_;
  std::string channels_;
  std::uint64_t taken_ = 0;
  std::size_t given_up_ = 0;
  std::vector<Follower> followers_;
};

std::uint64_t first_held(Output& output) {
  const OutputLog::Next next = OutputReader(output, 0).take();
  return std::holds_alternative<Gap>(next) ? std::get<Gap>(next).size : 0;
}

void fill(Output& output, int kibibytes) {
  for (int i = 0; i < kibibytes / 32; ++i) output.append(Channel::out, std::string(32 << 10, 'x'));
}

}  // namespace

TEST_CASE("the output log agrees with a model under random writers, readers, cuts and packing") {
  std::size_t gaps = 0;
  std::size_t pieces = 0;
  std::size_t packs = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    Comparison comparison(seed);
    for (int i = 0; i < 2000; ++i) comparison.step();
    INFO("seed " << seed);
    CHECK(comparison.failures == 0);
    gaps += comparison.gaps;
    pieces += comparison.pieces;
    packs += comparison.packs;
  }
  CHECK((gaps > 1000 && pieces > 1000 && packs > 50));
}

TEST_CASE("single bytes on alternating channels cannot grow the log") {
  OutputLog log(1 << 16);
  for (int i = 0; i < 100'000; ++i) log.append(static_cast<Channel>(i % 2), "x");
  CHECK(log.footprint() < 512 << 10);
}

TEST_CASE("only the slowest reader holds another back") {
  OutputLog log(10);
  const auto slow = log.attach(0);
  log.append(Channel::out, "0123456789");
  CHECK_FALSE(log.wants_more(false));
  CHECK_FALSE(log.holds_back_another(slow, false));
  const auto fast = log.attach(10);
  CHECK(log.holds_back_another(slow, false));
  CHECK_FALSE(log.holds_back_another(fast, false));
}

TEST_CASE("the budget takes from ended commands, then from the largest log, and never what a reader needs") {
  const auto budget = std::make_shared<OutputBudget>(OutputLimits{.window = 1 << 20, .total = 1 << 20});
  Output ended(budget);
  Output small(budget);
  Output followed(budget);
  Output large(budget);
  const OutputReader reader(followed, 0);
  fill(small, 64);
  fill(ended, 128);
  ended.close();
  fill(followed, 512);
  fill(large, 384);
  CHECK((first_held(ended) > 0 && first_held(large) == 0));
  fill(large, 512);
  CHECK((first_held(ended) == 128 << 10 && first_held(large) > 0));
  CHECK((first_held(small) == 0 && first_held(followed) == 0 && !budget->exceeded()));
}
