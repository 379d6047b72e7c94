//! Memory channels and their peak bandwidth. SMBIOS has no field for a slot's channel, so its labels must tell.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::Serialize;

use crate::MemoryModule;

/// With more slots under one name, the name is a socket's.
const MOST_SLOTS_IN_A_CHANNEL: usize = 3;

#[derive(Debug, PartialEq, Serialize)]
pub struct Channels {
    /// None if the labels do not tell. The peak then supposes a channel for each module, and may be too high.
    pub used: Option<usize>,
    /// The first slot of each that has no module.
    pub empty: Vec<String>,
    pub peak_gb_per_second: f64,
}

impl Channels {
    /// `slots` includes the empty ones. None if a module's speed is unknown.
    pub(crate) fn of(slots: &[MemoryModule]) -> Option<Self> {
        let named = group(slots);
        let each_alone = || slots.iter().map(|slot| vec![slot]).collect();
        let (used, empty): (Vec<Vec<&MemoryModule>>, Vec<_>) =
            named.clone().unwrap_or_else(each_alone).into_iter().partition(|all| all.iter().any(is_installed));
        // A channel runs at the speed of its slowest module.
        let peak = |channel: &Vec<&MemoryModule>| {
            let each =
                channel.iter().copied().filter(is_installed).map(|it| Some(it.speed? * without_ecc(it.data_bits?) / 8));
            each.min().flatten()
        };
        let megabytes: u64 = used.iter().map(peak).sum::<Option<u64>>().filter(|&sum| sum > 0)?;
        let empty =
            empty.iter().filter(|_| named.is_some()).map(|channel| channel[0].locator.clone().unwrap_or_default());
        Some(Self {
            used: named.as_ref().map(|_| used.len()),
            empty: empty.collect(),
            peak_gb_per_second: megabytes as f64 / 1e3,
        })
    }

    pub(crate) fn warning(&self) -> Option<String> {
        let used = self.used.filter(|_| !self.empty.is_empty())?;
        let all = used + self.empty.len();
        Some(format!(
            "Only {used} of {all} memory channels have a module, which leaves {:.0}% of the bandwidth unused. Empty: {}.",
            100.0 * self.empty.len() as f64 / all as f64,
            self.empty.join(", ")
        ))
    }
}

/// Some firmware counts the ECC bits as data: 8 beside each 64, or in DDR5 4 or 8 beside each 32. Soldered memory can be
/// hundreds of bits wide.
fn without_ecc(bits: u64) -> u64 {
    match bits {
        40 | 80 => bits / 5 * 4,
        _ if bits.is_multiple_of(36) && (bits / 36).is_power_of_two() => bits / 9 * 8,
        _ => bits,
    }
}

fn is_installed(slot: &&MemoryModule) -> bool {
    slot.bytes != Some(0)
}

fn group(slots: &[MemoryModule]) -> Option<Vec<Vec<&MemoryModule>>> {
    // Each takes what names the socket and the channel, and leaves the slot's place in that channel.
    let patterns = [
        r"(?i)^(.*?ch(?:annel)?[ _-]?(?:\d+|[a-z]))(?:[ _-]|d|$)",
        r"(?i)^(.*dimm[ _-]?[a-z])[ _-]?\d$",
        r"(?i)^(.*dimm)[ _-]?\d([a-z])$",
    ];
    let labels: [fn(&MemoryModule) -> Option<&str>; 2] = [|it| it.bank.as_deref(), |it| it.locator.as_deref()];
    patterns.iter().find_map(|pattern| {
        let regex = Regex::new(pattern).expect("the patterns are valid");
        labels.iter().find_map(|label| {
            let mut channels = BTreeMap::<String, Vec<&MemoryModule>>::new();
            for slot in slots {
                let name = regex.captures(label(slot)?)?.iter().skip(1).flatten().map(|part| part.as_str()).collect();
                channels.entry(name).or_default().push(slot);
            }
            // Two sockets may use the same labels.
            let is_one_channel = |all: &Vec<&MemoryModule>| {
                let is_unique = |(index, slot): (usize, &&MemoryModule)| {
                    all[..index].iter().all(|other| labels.iter().any(|label| label(other) != label(slot)))
                };
                all.len() <= MOST_SLOTS_IN_A_CHANNEL && all.iter().enumerate().all(is_unique)
            };
            channels.values().all(is_one_channel).then(|| channels.into_values().collect())
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Slots are `LOCATOR|BANK`, and those with a module start with `*`.
    fn channels(slots: &str) -> (Option<usize>, String, f64) {
        let slots = Vec::from_iter(slots.split(',').map(|slot| {
            let (locator, bank) =
                slot.trim_start_matches('*').split_once('|').unwrap_or((slot.trim_start_matches('*'), ""));
            let (bytes, speed, data_bits) = (Some(u64::from(slot.starts_with('*'))), Some(1000), Some(64));
            MemoryModule {
                locator: Some(locator.into()),
                bank: Some(bank.into()),
                bytes,
                speed,
                data_bits,
                ..Default::default()
            }
        }));
        let found = Channels::of(&slots).unwrap();
        (found.used, found.empty.join(" "), found.peak_gb_per_second)
    }

    #[test]
    fn wide_memory_keeps_its_width_and_ecc_bits_do_not_count() {
        let peak = |bits| {
            let module =
                MemoryModule { bytes: Some(1), speed: Some(8532), data_bits: Some(bits), ..Default::default() };
            Channels::of(&[module]).unwrap().peak_gb_per_second.round()
        };
        assert_eq!([480, 128, 80, 72, 64, 40].map(peak), [512.0, 137.0, 68.0, 68.0, 68.0, 34.0]);
    }

    #[test]
    fn labels_give_the_channels_or_only_a_bound() {
        for (slots, used, empty, peak) in [
            ("*ChannelA-DIMM0,*ChannelA-DIMM1,ChannelB-DIMM0,ChannelB-DIMM1", Some(1), "ChannelB-DIMM0", 8.0),
            ("*DIMM 0|P0 CHANNEL A,DIMM 1|P0 CHANNEL A,*DIMM 0|P0 CHANNEL B", Some(2), "", 16.0),
            ("*Controller0-ChannelA-DIMM0,*Controller1-ChannelA-DIMM0", Some(2), "", 16.0),
            ("*P1-DIMMA1,*P1-DIMMA2,P1-DIMMB1,*P2-DIMMA1", Some(2), "P1-DIMMB1", 16.0),
            ("*P1-DIMM1A,*P1-DIMM2A,*P1-DIMM1B", Some(2), "", 16.0),
            ("*DIMM_A1,*DIMM_A2,DIMM_A3,DIMM_A4,*DIMM_B1", None, "", 24.0),
            ("*PROC 1 DIMM 1,PROC 1 DIMM 2", None, "", 8.0),
        ] {
            assert_eq!(channels(slots), (used, empty.into(), peak), "{slots}");
        }
    }
}
