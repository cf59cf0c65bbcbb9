fn main() {
    // Sets `Py_GIL_DISABLED`, which the raw CPython calls depend on.
    #[cfg(feature = "python")]
    pyo3_build_config::use_pyo3_cfgs();
}
