#include "fs/watched_tree.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace envd::fs {

void WatchedTree::set_top(int wd) {
  top_ = wd;
  nodes_[wd] = {-1, ""};
}

std::optional<std::string> WatchedTree::path_of(int wd) const {
  std::vector<std::string> names;  // from the bottom up
  for (auto node = nodes_.find(wd); node != nodes_.end(); node = nodes_.find(node->second.first)) {
    if (node->first == top_) {
      std::ranges::reverse(names);
      return join(names, "/");
    }
    names.push_back(node->second.second);
  }
  return std::nullopt;
}

bool WatchedTree::attach(int wd, int parent, const std::string& name) {
  if (wd == top_ || !contains(parent)) return false;
  for (auto above = nodes_.find(parent); above != nodes_.end(); above = nodes_.find(above->second.first)) {
    if (above->first == wd) return false;
  }
  detach(parent, name);
  if (contains(wd)) children_.erase(nodes_[wd]);
  detached_.erase(wd);
  name_bytes_ += name.size() - nodes_[wd].second.size();
  children_[nodes_[wd] = {parent, name}] = wd;
  return true;
}

std::optional<int> WatchedTree::detach(int parent, const std::string& name) {
  const auto child = children_.extract({parent, name});
  if (!child) return std::nullopt;
  nodes_[child.mapped()].first = -1;
  detached_[child.mapped()] = false;
  return child.mapped();
}

std::vector<int> WatchedTree::erase(int wd) {
  if (!contains(wd)) return {};
  std::vector<int> erased{wd};
  for (std::size_t next = 0; next < erased.size(); ++next) {
    const int current = erased[next];
    for (auto child = children_.lower_bound({current, ""}); child != children_.end() && child->first.first == current;
         ++child) {
      erased.push_back(child->second);
    }
    name_bytes_ -= nodes_[current].second.size();
    children_.erase(nodes_.extract(current).mapped());
    detached_.erase(current);
  }
  return erased;
}

std::vector<int> WatchedTree::erase_abandoned() {
  std::vector<int> abandoned;
  for (auto& [wd, seen] : detached_) {
    if (std::exchange(seen, true)) abandoned.push_back(wd);
  }
  std::vector<int> erased;
  for (const int wd : abandoned) {
    for (const int below : erase(wd)) erased.push_back(below);
  }
  return erased;
}

std::vector<int> WatchedTree::all() const {
  std::vector<int> numbers;
  numbers.reserve(nodes_.size());
  for (const auto& [wd, position] : nodes_) numbers.push_back(wd);
  return numbers;
}

std::size_t WatchedTree::footprint() const {
  constexpr std::size_t node_size = 256;
  return nodes_.size() * node_size + 2 * name_bytes_;
}

}  // namespace envd::fs
