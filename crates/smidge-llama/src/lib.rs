//! Embedded llama.cpp: worker, cache, sampling, catalog and downloads.
