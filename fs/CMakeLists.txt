# Only the tar reader and the pax writer of libarchive are used. --gc-sections drops its other formats, and with them
# the need for their libraries. tar_writer.cpp says what the wrapped function is for.
envd_layer(USES base LIBRARIES -l:libarchive.a z)
envd_hot_sources(entry.cpp listing.cpp path.cpp tree_walk.cpp)
target_link_options(envd_fs INTERFACE LINKER:--wrap=nl_langinfo,--undefined=__wrap_nl_langinfo)
