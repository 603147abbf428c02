#pragma once

#define FUSE_USE_VERSION 35
#include <fuse3/fuse_lowlevel.h>  // IWYU pragma: export
