//! SMBIOS tables.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(inventory) = stallscope_inventory::Inventory::read(None, Some(bytes), true) {
        stallscope_views::machine::text(&inventory, None);
    }
});
