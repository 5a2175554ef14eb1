/* Fetches a debug file from the servers of DEBUGINFOD_URLS, on a thread, while the recording goes
 * on. */
#pragma once

#include "symbolize/host/module.h"

struct debug_download;

/* Gives NULL if no server is configured. The error says why one that is cannot be asked. */
struct error *debug_download_start(const char *build_id, struct debug_download **ret);
bool debug_download_has_ended(const struct debug_download *download);
/*
 * Frees the download, and gives up on one that has not ended. Gives descriptors of the debug file
 * and of its dwz supplement, or -1.
 */
void debug_download_end(struct debug_download *download, int *file_ret, int *supplement_ret);
