// Merges the pages of all nodes into one page of a list.
#pragma once

#include "bridge/api/paging.hpp"

namespace envd::bridge {

// The names of the JSON members that hold an item's sort key (its Place).
struct OrderedBy {
  std::string_view time;
  std::string_view id;
};

// `own` is this node's page, made with `paging.for_one_node`. It is returned unchanged outside a cluster, or if another
// node sent the call.
Task<Result<Reply>> merge_with_other_nodes(const Call& call, Reply own, Paging paging, OrderedBy order);

}  // namespace envd::bridge
