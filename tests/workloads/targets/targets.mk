# What tests/system/targets runs.

TEST_ENVIRONMENT += TARGETS='$(abspath tests/workloads/targets)'
