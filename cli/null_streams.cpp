// RE2 logs its own bugs through an ostringstream, and libstdc++'s streams bring every locale facet with them: half a
// megabyte. The static agent uses no other stream, so it is linked with these stubs in their place (--wrap, in
// CMakeLists.txt). A stream is then constructed and destroyed as usual, and discards its output.

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)
#define ENVD_WRAP(symbol) \
  void* __wrap_##symbol(void* self) { return self; }

extern "C" {
ENVD_WRAP(_ZNSt6localeC1Ev)
ENVD_WRAP(_ZNSt6localeD1Ev)
ENVD_WRAP(_ZNSt9basic_iosIcSt11char_traitsIcEE4initEPSt15basic_streambufIcS1_E)
ENVD_WRAP(_ZNSt9basic_iosIcSt11char_traitsIcEE5clearESt12_Ios_Iostate)
ENVD_WRAP(_ZNSo3putEc)
ENVD_WRAP(_ZNSo5writeEPKcl)
ENVD_WRAP(_ZNSolsEi)
ENVD_WRAP(_ZNSo9_M_insertImEERSoT_)
ENVD_WRAP(_ZNSo9_M_insertIPKvEERSoT_)
ENVD_WRAP(_ZSt16__ostream_insertIcSt11char_traitsIcEERSt13basic_ostreamIT_T0_ES6_PKS3_l)
ENVD_WRAP(_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc)
}
// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
