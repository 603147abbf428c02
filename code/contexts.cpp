#include "code/contexts.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "base/utf8.hpp"

namespace envd::code {
namespace {

// A name must be usable in a URL path without escaping.
Result<> check_name(std::string_view name) {
  constexpr std::size_t longest = 64;
  const auto is_allowed = [](char c) {
    return (to_lower(c) >= 'a' && to_lower(c) <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-' || c == '.';
  };
  if (name.size() <= longest && !name.starts_with('.') && std::ranges::all_of(name, is_allowed)) return {};
  return fail(Code::invalid_argument,
              "'{}' cannot name a context: use up to {} letters, digits, '_', '-' and inner '.'",
              printable(name.substr(0, 2 * longest)), longest);
}

}  // namespace

std::shared_ptr<Context> Contexts::find(std::string_view key) const {
  for (const auto& context : contexts_) {
    if (!key.empty() && (context->id() == key || context->spec().name == key)) return context;
  }
  return nullptr;
}

Result<> Contexts::check_room() const {
  if (contexts_.size() - unused_defaults_.size() < limit_) return {};
  return fail(Code::resource_exhausted, "the limit of {} code contexts is reached", limit_);
}

Result<std::shared_ptr<Context>> Contexts::add(ContextSpec spec) {
  TRY(check_name(spec.name));
  if (find(spec.name)) return fail(Code::already_exists, "there is already a context named '{}'", spec.name);
  TRY(check_room());
  return contexts_.emplace_back(std::make_shared<Context>(supervisor_, std::move(spec)));
}

std::shared_ptr<Context> Contexts::find_default(const ContextSpec& spec) const {
  for (const auto& context : contexts_) {
    const ContextSpec& other = context->spec();
    if (other.is_default && other.language.name == spec.language.name && other.user == spec.user) return context;
  }
  return nullptr;
}

Result<std::shared_ptr<Context>> Contexts::default_for(ContextSpec spec) {
  if (auto context = find_default(spec)) return context;
  spec.is_default = true;
  return add(std::move(spec));
}

void Contexts::offer_default(ContextSpec spec) {
  if (find_default(spec)) return;
  spec.is_default = true;
  unused_defaults_.push_back(contexts_.emplace_back(std::make_shared<Context>(supervisor_, std::move(spec))).get());
}

Task<Result<std::shared_ptr<Context>>> Contexts::create(ContextSpec spec) {
  CO_TRY_LET(context, add(std::move(spec)));
  struct Undo {
    Contexts& owner;
    std::shared_ptr<Context> unfinished;
    ~Undo() {
      if (unfinished) owner.background_.spawn(owner.remove(unfinished));
    }
  } undo{*this, context};
  CO_TRY(co_await context->warm_up());
  co_return std::move(undo.unfinished);
}

Task<> Contexts::remove(std::shared_ptr<Context> context) {
  std::erase(contexts_, context);
  std::erase(unused_defaults_, context.get());
  co_await context->close();
}

// Keeps the context alive, though it may be deleted meanwhile.
Task<> Contexts::execute(std::shared_ptr<Context> context, Cell cell, std::shared_ptr<Run> run,
                         [[maybe_unused]] Charge charge) {
  co_await context->execute(std::move(cell), run);
  // Drop a context whose kernel never started, or misspelt languages would use up the limit.
  const bool is_kernel = context->spec().language.kind == Language::Kind::jupyter_kernel;
  if (is_kernel && run->end() && !context->has_started()) std::erase(contexts_, context);
}

Result<std::shared_ptr<Run>> Contexts::run(std::shared_ptr<Context> context, Cell cell) {
  TRY(context->spec().language.check(cell));
  Charge charge;
  TRY(charge.resize(cell.code.size() + footprint_of(cell.env), "this cell"));
  if (std::ranges::count(unused_defaults_, context.get()) > 0) TRY(check_room());
  std::erase(unused_defaults_, context.get());
  auto run = std::make_shared<Run>(++last_run_id_);
  background_.spawn(execute(std::move(context), std::move(cell), run, std::move(charge)));
  return run;
}

}  // namespace envd::code
