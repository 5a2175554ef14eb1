/* C++ and Rust names for people. The results belong to the caller, and are NULL without memory. */
#pragma once

/*
 * The result has none of the hashes and numbers that change from build to build, so two symbols can
 * have one name. A name that is not mangled, or that would come to more than 1 MiB, is copied.
 */
char *demangle(const char *symbol);
/* From "void ns::sort<int>(int*) const" to "ns::sort<…>". What has no parameters is copied. */
char *shorten_name(const char *demangled);
