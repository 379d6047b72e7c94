//! The flags that say which CPU a question is about, and which tables answer it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use stallscope_catalog::{Catalog, CpuId, Model, Store};

#[derive(Args)]
pub struct CpuModel {
    /// The CPU in question, if it is another: skylake, zen4, neoverse-n1, 06-3E, GenuineIntel-6-3E or an Arm MIDR
    #[arg(long, global = true, value_name = "ID", value_parser = Model::find_cpu)]
    pub cpu_model: Option<CpuId>,
}

#[derive(Args)]
pub struct ExtraTables {
    /// Also use the vendor's tables in DIR, without installing them
    #[arg(long = "catalog", global = true, value_name = "DIR")]
    folder: Option<PathBuf>,
}

pub fn this_cpu() -> CpuId {
    CpuId::read(Path::new("/"))
}

pub fn catalog_of(cpu: CpuId) -> Catalog {
    let mut catalog = Catalog::of_cpu(cpu);
    catalog.stores = Store::all();
    catalog
}

impl ExtraTables {
    pub fn add_to(&self, catalog: &mut Catalog) -> Result<()> {
        if let Some(folder) = &self.folder {
            catalog.extra_tables = stallscope_vendor_tables::read_folder(folder, Some(catalog.cpu()))?;
        }
        Ok(())
    }
}
