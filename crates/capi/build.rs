fn main() {
    // Threads that end call into the library, so it must outlast dlclose.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libstallscope.so.0,-z,nodelete");
}
