//! What a file says about the machine and the run, beside its records.

use foldhash::HashMap;

use crate::fields::Fields;
use crate::{Attr, Error, Events, Mode, Raw, kind, misc, records};

pub mod feature {
    pub const TRACING_DATA: u8 = 1;
    pub const BUILD_IDS: u8 = 2;
    pub const HOST: u8 = 3;
    pub const KERNEL: u8 = 4;
    pub const TOOL_VERSION: u8 = 5;
    pub const ARCH: u8 = 6;
    pub const CPU_COUNT: u8 = 7;
    pub const CPU_NAME: u8 = 8;
    pub const CPU_ID: u8 = 9;
    pub const COMMAND: u8 = 11;
    pub const EVENTS: u8 = 12;
    pub const BRANCH_STACK: u8 = 15;
    pub const PMUS: u8 = 16;
    pub const GROUPS: u8 = 17;
    pub const CACHES: u8 = 20;
    pub const THREADS_APART: u8 = 24;
    pub const COMPRESSION: u8 = 27;
    // perf numbers its sections from 0 and simpleperf from 128; ours are far from both.
    pub const EVIDENCE: u8 = 243;
    pub const CIRCUMSTANCES: u8 = 244;
}

const MOST_BUILD_IDS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub struct BuildId {
    pub path: String,
    /// An older perf pads a shorter ID with zeros, to 20 bytes.
    pub id: Vec<u8>,
    pub mode: Mode,
}

#[derive(Clone, Debug, Default)]
pub struct Features {
    pub host: Option<String>,
    pub kernel: Option<String>,
    /// As `uname -m` has it.
    pub arch: Option<String>,
    pub cpus: Option<u32>,
    pub cpu_name: Option<String>,
    /// Such as `GenuineIntel,6,85,4`, or an Arm MIDR.
    pub cpu_id: Option<String>,
    /// The recording tool's own command line.
    pub command: Vec<String>,
    pub build_ids: Vec<BuildId>,
    pub pmus: HashMap<u32, String>,
    /// The size of the data cache at each level.
    pub caches: HashMap<u32, String>,
    /// What wrote trace data into the file, such as "Intel PT".
    pub tracer: Option<&'static str>,
    /// Whether the samples are in other files of the same folder.
    pub threads_apart: bool,
}

impl Features {
    pub(crate) const SPE: &str = "Arm SPE";

    /// A section that does not parse adds what came before the fault.
    pub(crate) fn add(&mut self, number: u8, section: &[u8], events: &mut Events) -> Option<()> {
        let mut fields = Fields(section);
        let mut text = || fields.string().filter(|text| !text.is_empty());
        match number {
            feature::HOST => self.host = text(),
            feature::KERNEL => self.kernel = text(),
            feature::ARCH => self.arch = text(),
            feature::CPU_NAME => self.cpu_name = text(),
            feature::CPU_ID => self.cpu_id = text(),
            feature::CPU_COUNT => self.cpus = fields.u32().and_then(|_present| fields.u32()),
            feature::COMMAND => self.command = (0..fields.u32()?).map_while(|_| fields.string()).collect(),
            feature::BUILD_IDS => records(section).try_for_each(|raw| self.add_build_id(raw))?,
            feature::EVENTS => name_events(fields, events)?,
            feature::PMUS => {
                self.pmus = (0..fields.u32()?).map_while(|_| Some((fields.u32()?, fields.string()?))).collect()
            }
            feature::CACHES => {
                for _ in 0..fields.u32().and_then(|_version| fields.u32())? {
                    let (level, _geometry) = (fields.u32()?, fields.bytes(12)?);
                    let (kind, size, _cpus) = (fields.string()?, fields.string()?, fields.string()?);
                    if kind != "Instruction" {
                        self.caches.entry(level).or_insert(size);
                    }
                }
            }
            feature::THREADS_APART => self.threads_apart = true,
            _ => {}
        }
        Some(())
    }

    /// A pipe has no header to seek in, so it carries events and features as records.
    pub fn add_record(&mut self, raw: Raw, events: &mut Events) -> Result<(), Error> {
        const UPDATES_NAME: u64 = 2;
        let mut fields = Fields(raw.body);
        match raw.kind {
            kind::ATTR => {
                let (attr, size) = Attr::parse(raw.body)
                    .zip(Attr::size_of(raw.body))
                    .ok_or(Error::Damaged("an event's description is cut short"))?;
                events.add(attr, raw.body[size..].as_chunks().0.iter().map(|id| u64::from_le_bytes(*id)))?
            }
            kind::FEATURE => {
                fields.u64().and_then(|number| self.add(number.try_into().ok()?, fields.0, events));
            }
            kind::BUILD_ID => drop(self.add_build_id(raw)),
            kind::EVENT_UPDATE if fields.u64() == Some(UPDATES_NAME) => {
                if let Some(event) = fields.u64().and_then(|id| events.with_id(id)) {
                    events.all[event].name = fields.text();
                }
            }
            kind::TRACE_INFO => {
                self.tracer = Some(match fields.u32() {
                    Some(1) => "Intel PT",
                    Some(2) => "Intel BTS",
                    Some(3) => "CoreSight",
                    Some(4) => Self::SPE,
                    _ => "hardware",
                })
            }
            _ => {}
        }
        Ok(())
    }

    fn add_build_id(&mut self, raw: Raw) -> Option<()> {
        let mut fields = Fields(raw.body);
        let (_pid, id) = (fields.u32()?, fields.bytes(24)?);
        let length = if raw.misc & misc::BUILD_ID_SIZE == 0 { 20 } else { id[20].min(20).into() };
        let entry = BuildId { path: fields.text(), id: id[..length].to_vec(), mode: raw.mode() };
        (self.build_ids.len() < MOST_BUILD_IDS).then(|| self.build_ids.push(entry))
    }
}

fn name_events(mut fields: Fields, events: &mut Events) -> Option<()> {
    let (count, attr_size) = (fields.u32()?, fields.u32()?);
    for position in 0..count as usize {
        let (_attr, ids, name) = (fields.bytes(attr_size.into())?, fields.u32()?, fields.string()?);
        let first_id = fields.words(ids.into())?.first().map(|id| u64::from_le_bytes(*id));
        let event = first_id.and_then(|id| events.with_id(id)).unwrap_or(position);
        if !name.is_empty() {
            events.all.get_mut(event)?.name = name;
        }
    }
    Some(())
}
