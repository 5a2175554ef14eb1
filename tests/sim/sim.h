/* What a test workload may ask of the simulated driver. See docs/simulated-driver.md. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Labels the calling thread's later launches in the truth. The text is not copied. */
void sim_site(const char *label);
/* Writes the truth so far to the path in SIM_TRUTH. It is written again at exit. */
void sim_write_truth(void);

#ifdef __cplusplus
}
#endif
