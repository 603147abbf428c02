// One page of a list whose items are spread over the nodes.
#pragma once

#include "bridge/api/paging.hpp"

namespace envd::bridge {

// The members of an item that give its Place.
struct OrderedBy {
  std::string_view time;
  std::string_view id;
};

// `own` is this node's page, made with `paging.for_one_node`. Unless the call is a client's in a cluster, that is all.
Task<Result<Reply>> merge_with_other_nodes(const Call& call, Reply own, Paging paging, OrderedBy order);

}  // namespace envd::bridge
