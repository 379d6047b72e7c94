//! Names an instruction's data from the variables that were seen to hold its addresses.

use std::collections::BTreeMap;

use stallscope_evidence::{Allocation, Element, Frame, Holder, ImageId, Location, Recording, Sighting};

use crate::order::{Order, grouped};
use crate::places::is_system_source;

/// A name serves for addresses that no look saw if it has this part of the looks.
const AGREEING_LOOKS: f64 = 0.75;
/// A parameter's name that is no longer says less than what its caller calls the data.
const SHORTEST_NAME: usize = 2;
/// A smaller block among many is one node or row of something larger.
const SMALLEST_WHOLE: u64 = 64 << 10;

/// A variable of the program, or a field of its elements.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Named {
    pub name: String,
    /// A caller knows it by this name.
    pub alias: Option<String>,
    /// This is the name of a member of each element, and its size.
    pub field: Option<(String, u64)>,
    pub element: Element,
    pub bytes: Option<u64>,
    pub is_array: bool,
    /// It is None for one of many pieces.
    pub start: Option<u64>,
    pub allocated_at: Option<Location>,
}

pub(crate) struct Variables<'a>(BTreeMap<Frame, Seen<'a>>);

/// What the looks at one instruction found.
struct Seen<'a> {
    /// The commonest comes first.
    all: Vec<(ImageId, &'a Sighting, Named)>,
    usual: Option<Named>,
    /// This is what holds for an address outside all that was seen.
    elsewhere: Option<Named>,
}

impl Named {
    /// Whether both are the same field of the same data, under whatever name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.field == other.field && (self.is_same_array_as(other) || self.start.is_some() && self.start == other.start)
    }

    /// Their place alone does not say so, since arrays that live by turns get the same block.
    pub(crate) fn is_same_array_as(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|it| it.alias.as_ref().unwrap_or(&it.name));
        let [own_end, their_end] = [self, other].map(|it| it.name.rsplit(['.', '%']).next());
        let is_called_alike = self.name == other.name && (self.alias.is_none() || other.alias.is_none());
        let differ_in_size =
            self.bytes.zip(other.bytes).is_some_and(|(a, b)| a.abs_diff(b) > SMALLEST_WHOLE.max(a / 8));
        (own == theirs || is_called_alike) && !differ_in_size
            || own_end == their_end && self.start.is_some() && self.start == other.start
    }
}

impl<'a> Variables<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let images = recording.images.iter().enumerate();
        let all = images
            .flat_map(|(id, image)| image.sightings.iter().map(move |it| (it.instruction, (ImageId::new(id), it))));
        Self(grouped(all).into_iter().map(|(instruction, own)| (instruction, Seen::of(recording, own))).collect())
    }

    pub fn at(&self, instruction: Frame, place: Option<(ImageId, u64)>) -> Option<&Named> {
        let seen = self.0.get(&instruction)?;
        let covers = |(image, it, named): &&(ImageId, &Sighting, Named)| {
            place.is_some_and(|(own, address)| {
                let holder = it.whole.as_ref().filter(|whole| whole.name == named.name).unwrap_or(&it.nearest);
                own == *image && address.wrapping_sub(holder.start) < holder.bytes.unwrap_or(0)
            })
        };
        seen.all.iter().find(covers).map(|(.., named)| named).or(if place.is_some() {
            &seen.elsewhere
        } else {
            &seen.usual
        }
        .as_ref())
    }
}

impl<'a> Seen<'a> {
    fn of(recording: &Recording, mut sightings: Vec<(ImageId, &'a Sighting)>) -> Self {
        /// One instruction is seldom seen in more.
        const MOST: usize = 64;
        sightings.order_by_key(|(_, sighting)| std::cmp::Reverse(sighting.times));
        sightings.truncate(MOST);
        let others = Vec::from_iter(sightings.iter().map(|(_, sighting)| *sighting));
        let all = Vec::from_iter(sightings.into_iter().map(|(image, it)| (image, it, named(recording, it, &others))));
        let looks = |name: Option<&str>| {
            all.iter()
                .filter(|(.., it)| name.is_none_or(|name| it.name == name))
                .map(|(_, it, _)| f64::from(it.times))
                .sum::<f64>()
        };
        let usual = all.first().filter(|(.., it)| looks(Some(&it.name)) >= AGREEING_LOOKS * looks(None));
        // Other data may go by the same parameter, but has its own size, origin and outer name.
        let elsewhere = usual.map(|(_, sighting, named)| match named.start {
            None => named.clone(),
            Some(_) => {
                let moves = all.iter().any(|(.., other)| other.start != named.start)
                    && all.iter().all(|(.., other)| other.bytes == named.bytes);
                let (name, bytes) = (sighting.nearest.name.clone(), named.bytes.filter(|_| moves));
                Named { name, bytes, alias: None, start: None, allocated_at: None, ..named.clone() }
            }
        });
        Self { usual: usual.map(|(.., named)| named.clone()), elsewhere, all }
    }
}

fn named(recording: &Recording, sighting: &Sighting, others: &[&Sighting]) -> Named {
    let (nearest, whole) = (&sighting.nearest, sighting.whole.as_ref().unwrap_or(&sighting.nearest));
    let start_of_whole = |it: &Sighting| it.whole.as_ref().unwrap_or(&it.nearest).start;
    let elsewhere = || others.iter().filter(|other| other.nearest.start != nearest.start);
    // A pointer that is found at several places in one array is a window on it. One that stays is an array of its own.
    let is_window = elsewhere().any(|other| start_of_whole(other) == whole.start);
    let is_whole = (nearest.start, nearest.bytes) == (whole.start, whole.bytes);
    let is_terse = is_whole && nearest.name.len() <= SHORTEST_NAME && whole.name.len() > SHORTEST_NAME;
    let (Holder { name, start, bytes, .. }, alias) = match () {
        () if is_window || is_terse => (whole, None),
        () => (nearest, Some(&whole.name).filter(|name| is_whole && **name != nearest.name)),
    };
    let rows = if is_whole || is_window { nearest.rows.max(whole.rows) } else { nearest.rows };
    let is_piece = rows == 1
        && *bytes < Some(SMALLEST_WHOLE)
        && elsewhere().any(|other| start_of_whole(other) != whole.start && other.nearest.name == nearest.name);
    // A heap block may be larger than what was asked for, but a definition has just its size.
    let is_defined = matches!(sighting.allocation, Some(Allocation::Definition(_))) && sighting.element.bytes > 0;
    let least_for_array = if is_defined { 0 } else { SMALLEST_WHOLE };
    Named {
        name: name.clone(),
        alias: alias.cloned(),
        start: Some(*start).filter(|_| !is_piece && rows == 1 && bytes.is_some()),
        field: sighting.field.clone(),
        element: sighting.element.clone(),
        bytes: bytes.filter(|_| !is_piece).map(|bytes| bytes.saturating_mul(rows)),
        is_array: others.iter().any(|it| it.is_past_first && it.nearest.name == nearest.name)
            || !is_piece && *bytes >= Some(least_for_array.max(sighting.element.bytes.saturating_mul(2))),
        allocated_at: sighting.allocation.as_ref().and_then(|allocation| place_of(recording, allocation)),
    }
}

fn place_of(recording: &Recording, allocation: &Allocation) -> Option<Location> {
    match allocation {
        Allocation::Definition(source) => {
            Some(Location { file: source.file.as_deref().map(String::from), line: source.line, ..Location::default() })
        }
        Allocation::Call(call) => {
            let module = recording.module(call.module);
            let own = module.source_at(call.address).iter().find(|source| !is_system_source(source))?;
            Some(Location::of(module, call.address, Some(own)))
        }
    }
}
