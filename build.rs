fn main() {
    // Sets `Py_3_14` and its kin, which the raw CPython calls depend on.
    #[cfg(feature = "python")]
    pyo3_build_config::use_pyo3_cfgs();
}
