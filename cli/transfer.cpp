#include "cli/transfer.hpp"

#include <atomic>

#include "base/blocking.hpp"
#include "base/buffer.hpp"
#include "cli/listing.hpp"
#include "cli/stdio.hpp"
#include "fs/copy.hpp"

namespace envd::cli {
namespace {

constexpr std::string_view clear_line = "\r\x1b[K";

using Totals = Result<fs::ArchiveTotals>;

// Returns only if the source fails. If the connection fails, the caller learns why from reading the response.
Task<Result<>> send_body(http::Client& client, const BodySource& source, Progress& progress) {
  for (bool is_open = true; is_open;) {
    CO_TRY_LET(piece, co_await source());
    if (piece.empty()) {
      static_cast<void>(co_await client.finish());
      break;
    }
    is_open = static_cast<bool>(co_await client.write(piece));
    progress.add(piece.size());
  }
  co_await forever();
  co_return {};
}

// The pipe reaches EOF whether or not packing succeeded, so at EOF this waits for the result of packing.
Task<Result<std::string>> read_packed(Stream& pipe, Task<Totals>& packing, fs::ArchiveTotals& totals) {
  Buffer buffer;
  CO_TRY_LET(size, co_await pipe.read(buffer.space()));
  if (size > 0) co_return std::string(buffer.first(size));
  Task<Totals> verdict = std::move(packing);
  CO_TRY_LET(packed, co_await verdict);
  totals = packed;
  co_return std::string();
}

// True if it was all passed on; false if the unpacker has stopped reading.
Task<Result<bool>> receive_body(http::Client& client, Stream& pipe, Progress& progress) {
  while (true) {
    CO_TRY_LET(piece, co_await client.read_body());
    if (piece.empty()) co_return true;
    const Result<> written = co_await pipe.write(piece);
    if (!written) co_return false;
    progress.add(piece.size());
  }
}

}  // namespace

Progress::Progress(bool is_wanted, std::int64_t expected)
    : is_shown_(is_wanted && is_terminal(STDERR_FILENO)), expected_(expected) {
  if (is_shown_) drawing_.spawn(redraw());
}

Task<> Progress::redraw() {
  while (true) {
    co_await sleep_for(200ms);
    const Duration elapsed = Clock::now() - began_;
    std::string amount = format_size(done_);
    if (expected_ >= 100) {
      amount = fmt::format("{}% of {}", std::min<std::int64_t>(done_ / (expected_ / 100), 100), format_size(expected_));
    }
    const std::string rate = format_size(done_ * 1000 / to_millis(elapsed));
    static_cast<void>(
        write_now(STDERR_FILENO, fmt::format("{}{}  {}/s  {}", clear_line, amount, rate, format_age(elapsed))));
    is_drawn_ = true;
  }
}

void Progress::erase() {
  drawing_.cancel();
  if (std::exchange(is_drawn_, false)) static_cast<void>(write_now(STDERR_FILENO, clear_line));
}

void Progress::finish(std::string_view verb, fs::ArchiveTotals totals) {
  erase();
  if (!is_shown_) return;
  const std::int64_t millis = to_millis(Clock::now() - began_);
  note(fmt::format("{} {}, {} in {}.{:02}s", verb, format_count(totals.files, "file"), format_size(totals.bytes),
                   millis / 1000, millis % 1000 / 10));
}

Task<Result<>> upload(Remote& remote, http::RequestHead head, BodySource source, Progress& progress) {
  CO_TRY_LET(connection, co_await remote.connect());
  connection->begin(std::move(head), std::nullopt);
  CO_TRY(co_await connection->flush());  // so that a refusal need not wait for the first piece
  co_return co_await first_of(read_success(*connection), send_body(*connection, source, progress));
}

Task<Totals> upload_archive(Remote& remote, http::RequestHead head, std::string path, fs::PackOptions options,
                            Progress& progress) {
  CO_TRY_LET(pipe, fs::make_wide_pipe());
  Stream packed(std::move(pipe.read));
  auto job = [from = std::move(path), how = std::move(options), output = std::move(pipe.write)] {
    return fs::pack(fs::Caller::self(), from, output.get(), how);
  };
  Task<Totals> packing = blocking(job, Lane::own_thread);
  packing.start();

  fs::ArchiveTotals totals;
  BodySource source = [&] { return read_packed(packed, packing, totals); };
  head.headers.set("Content-Type", "application/x-tar");
  CO_TRY(co_await upload(remote, std::move(head), std::move(source), progress));
  co_return totals;
}

Task<Totals> download_archive(Remote& remote, http::RequestHead head, std::string directory, fs::UnpackOptions options,
                              Progress& progress) {
  CO_TRY_LET(connection, co_await remote.open(std::move(head)));
  CO_TRY_LET(pipe, fs::make_wide_pipe());
  const auto is_whole = std::make_shared<std::atomic<bool>>(false);
  auto job = [into = std::move(directory), how = std::move(options), input = std::move(pipe.read), is_whole] {
    fs::DescriptorInput source(input.get(), is_whole.get());
    return fs::unpack(fs::Caller::self(), into, source, how);
  };
  Task<Totals> unpacking = blocking(job, Lane::own_thread);
  unpacking.start();

  Result<bool> received = false;
  {
    Stream to_unpack(std::move(pipe.write));
    received = co_await receive_body(*connection, to_unpack, progress);
    *is_whole = received && *received;
  }
  Totals totals = co_await unpacking;  // even after an error: it must remove any half-written file
  if (!received) co_return received.error().with_context("the archive was cut short");
  co_return totals;
}

Task<Result<>> print_remote_file(Remote& remote, std::string path) {
  CO_TRY_LET(connection, co_await remote.open(remote.request("GET", "/files", http::Query().add("path", path))));
  while (true) {
    const auto piece = co_await connection->read_body();
    if (!piece) co_return piece.error().with_context(fmt::format("'{}' was cut short", path));
    if (piece->empty()) co_return {};
    print(*piece);
  }
}

}  // namespace envd::cli
