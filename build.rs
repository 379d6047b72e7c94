//! Links the binary for a fixed address. The loader would otherwise fill in 80,000 pointers at each start, which takes longer than all
//! of `stat true`. The heap, the stack and the libraries are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // rustc links a static binary with start files that need the relocations.
    if !std::env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|features| features.contains("crt-static")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
