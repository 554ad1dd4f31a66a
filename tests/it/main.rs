//! Drives the real binary. Each module covers one feature.

mod support;
