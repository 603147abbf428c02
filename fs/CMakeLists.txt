# Only the tar reader and the pax writer are taken from libarchive, so none of the libraries behind its other formats
# are needed. tar_writer.cpp says what the wrapped function is for.
envd_layer(USES base LIBRARIES -l:libarchive.a z)
target_link_options(envd_fs INTERFACE LINKER:--wrap=nl_langinfo,--undefined=__wrap_nl_langinfo)
