// /volumecontent/{volumeID}/{file,dir,path}: a volume's files, behind the volume's own token.
#pragma once

#include "bridge/mounts/volumes.hpp"
#include "rpc/http/exchange.hpp"

namespace envd::bridge {

inline constexpr std::string_view volume_content_prefix = "/volumecontent/";

Task<> serve_volume_content(http::Exchange& exchange, mounts::Volumes& volumes);

}  // namespace envd::bridge
