#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "code/context.hpp"

namespace envd::code {

// All contexts, and the runs under way in them. Use it only on the loop thread.
class Contexts {
 public:
  struct State {
    std::uint64_t last_run_id = 0;
    std::vector<SavedContext> contexts;
    void describe(Fields& f) { f.add(1, "last_run_id", last_run_id).add(2, "contexts", contexts); }
  };
  using Runs = std::map<std::uint64_t, std::shared_ptr<Run>>;  // by id
  using SpecMaker = std::function<Result<ContextSpec>(const SavedContext&)>;

  Contexts(process::Supervisor& supervisor, std::size_t limit) : supervisor_(supervisor), limit_(limit) {}
  // In saved.cpp.
  Result<State> save() const;
  Result<Runs> adopt(State state, const process::Supervisor::Adopted& commands, const SpecMaker& spec_of);

  // Oldest first.
  const std::vector<std::shared_ptr<Context>>& all() const { return contexts_; }
  // By id or name; null if there is none.
  std::shared_ptr<Context> find(std::string_view key) const;
  // The default context of that user and language, made if there is none.
  Result<std::shared_ptr<Context>> default_for(ContextSpec spec);
  // Adds that default context so that it is listed. It starts no interpreter, and counts towards the limit only once it
  // is used.
  void offer_default(ContextSpec spec);
  // Starts its interpreter too. If that fails, or the task is cancelled, no context is left.
  Task<Result<std::shared_ptr<Context>>> create(ContextSpec spec);
  Task<> remove(std::shared_ptr<Context> context);

  // The cell runs in the background, until it ends or the run is abandoned.
  Result<std::shared_ptr<Run>> run(std::shared_ptr<Context> context, Cell cell);

 private:
  Result<std::shared_ptr<Context>> add(ContextSpec spec);
  std::shared_ptr<Context> find_default(const ContextSpec& spec) const;
  Result<> check_room() const;
  Task<> execute(std::shared_ptr<Context> context, Cell cell, std::shared_ptr<Run> run, Charge charge);

  process::Supervisor& supervisor_;
  std::size_t limit_;
  std::vector<std::shared_ptr<Context>> contexts_;
  std::vector<const Context*> unused_defaults_;
  std::uint64_t last_run_id_ = 0;
  TaskGroup background_;
};

}  // namespace envd::code
