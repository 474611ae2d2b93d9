#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| piflow_fuzz::flows(input));
