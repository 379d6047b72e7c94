//! Works out where a variable is, in one frame of a sampled thread.

use std::rc::Rc;

use gimli::{EvaluationResult, Expression, Location, Operation, Piece, Unit, Value, ValueType};

use crate::entry::Link;
use crate::memory::Memory;
use crate::paged::Paged;
use crate::scopes::{Locations, Scopes};
use crate::stack::Activation;
use crate::types::Bound;

const MOST_STEPS: u32 = 200;
/// A value is followed through no more callers and other variables.
const DEEPEST: usize = 8;
/// A larger variable is never split among registers.
const MOST_SPLIT_BYTES: u64 = 512;

#[derive(Clone)]
pub(crate) enum Place {
    Memory(u64),
    /// The value is in registers or in pieces. These are its bytes where they are known, and an offset into them.
    Split(Rc<[Option<u8>]>, u64),
}

impl Place {
    pub fn plus(&self, offset: u64) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(address.wrapping_add(offset)),
            Self::Split(bytes, start) => Self::Split(Rc::clone(bytes), start.wrapping_add(offset)),
        }
    }

    pub fn address(&self) -> Option<u64> {
        if let Self::Memory(address) = self { Some(*address) } else { None }
    }

    pub fn number(&self, size: usize, memory: &Memory) -> Option<u64> {
        match self {
            Self::Memory(address) => memory.number(*address, size),
            Self::Split(bytes, start) => {
                let own = bytes.get(*start as usize..)?.get(..size.min(8))?;
                own.iter().rev().try_fold(0, |number, &byte| Some(number << 8 | u64::from(byte?)))
            }
        }
    }
}

/// A frame, followed by its callers.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub frames: &'a [Activation<'a>],
    pub scopes: &'a Scopes,
    pub memory: &'a Memory<'a>,
    depth: usize,
}

impl<'a> Context<'a> {
    pub fn of(frames: &'a [Activation<'a>], memory: &'a Memory<'a>) -> Option<Self> {
        Some(Self { frames, scopes: frames.first()?.module.scopes.as_ref()?, memory, depth: 0 })
    }

    pub fn frame(&self) -> &'a Activation<'a> {
        &self.frames[0]
    }

    pub fn place(&self, locations: &Locations) -> Option<Place> {
        let pieces = self.run(locations.at(self.frame().address)?, &locations.unit, None)?;
        if let [Piece { size_in_bits: None, location: Location::Address { address }, .. }] = pieces[..] {
            return Some(Place::Memory(address));
        }
        let mut bytes = Vec::new();
        for piece in pieces {
            let size = Some(piece.size_in_bits.map_or(8, |bits| bits / 8)).filter(|&size| size <= MOST_SPLIT_BYTES)?;
            bytes.extend((0..size).map(|at| match &piece.location {
                Location::Address { address } => self.memory.number(address.wrapping_add(at), 1).map(|byte| byte as u8),
                other => self.value_of(other)?.to_le_bytes().get(at as usize).copied(),
            }));
        }
        Some(Place::Split(bytes.into(), 0))
    }

    /// `object` is where the array's descriptor is.
    pub fn bound(&self, bound: &Bound, unit: &Rc<Unit<Paged>>, object: Option<u64>) -> Option<i64> {
        match bound {
            Bound::Constant(value) => Some(*value),
            Bound::Computed(expression) => self.value(expression, unit, object).map(|value| value as i64),
            Bound::Variable(link) => {
                let entry = link.read(&self.scopes.program)?;
                let size =
                    self.scopes.type_(&entry.follow(gimli::DW_AT_type)?)?.bytes.filter(|it| (1..=8).contains(it))?;
                let place = self.place(&Locations::of(&entry, entry.raw.attr(gimli::DW_AT_location)?)?)?;
                let unused = 64 - 8 * size;
                Some((place.number(size as usize, self.memory)? << unused) as i64 >> unused)
            }
        }
    }

    pub fn value(&self, expression: &Expression<Paged>, unit: &Rc<Unit<Paged>>, object: Option<u64>) -> Option<u64> {
        self.value_of(&self.run(expression, unit, object)?.first()?.location)
    }

    fn value_of(&self, location: &Location<Paged>) -> Option<u64> {
        match location {
            Location::Register { register } => *self.frame().registers.get(usize::from(register.0))?,
            Location::Address { address } => Some(*address),
            Location::Value { value } => value.to_u64(u64::MAX).ok(),
            _ => None,
        }
    }

    /// A value that is not known spoils all pieces but those in registers.
    fn run(
        &self,
        expression: &Expression<Paged>,
        unit: &Rc<Unit<Paged>>,
        object: Option<u64>,
    ) -> Option<Vec<Piece<Paged>>> {
        let (frame, inner) =
            (self.frame(), Some(Self { depth: self.depth + 1, ..*self }).filter(|it| it.depth < DEEPEST)?);
        let (mut evaluation, mut spoilt) = (expression.clone().evaluation(unit.encoding()), false);
        evaluation.set_max_iterations(MOST_STEPS);
        object.into_iter().for_each(|address| evaluation.set_object_address(address));
        let mut state = evaluation.evaluate().ok()?;
        let mut known = |value: Option<u64>| {
            spoilt |= value.is_none();
            value.unwrap_or(0)
        };
        loop {
            self.memory.take_step()?;
            let next = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresMemory { address, size, .. } => {
                    evaluation.resume_with_memory(Value::Generic(known(self.memory.number(address, size.into()))))
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(known(self.value_of(&Location::Register { register })))),
                EvaluationResult::RequiresFrameBase => {
                    let base = frame.routine.as_ref()?.frame_base.as_ref()?;
                    evaluation.resume_with_frame_base(known(inner.value(base.at(frame.address)?, &base.unit, None)))
                }
                EvaluationResult::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(known(frame.entry)),
                EvaluationResult::RequiresEntryValue(argument) => {
                    evaluation.resume_with_entry_value(Value::Generic(known(inner.as_passed(argument, unit))))
                }
                EvaluationResult::RequiresRelocatedAddress(address) => {
                    evaluation.resume_with_relocated_address(address.wrapping_add(frame.mapping.bias))
                }
                EvaluationResult::RequiresIndexedAddress { index, relocate } => {
                    let address = self.scopes.program.dwarf.address(unit, index).ok()?;
                    evaluation
                        .resume_with_indexed_address(address.wrapping_add(frame.mapping.bias * u64::from(relocate)))
                }
                EvaluationResult::RequiresBaseType(_) => evaluation.resume_with_base_type(ValueType::Generic),
                _ => return None,
            };
            state = next.ok()?;
        }
        let mut pieces = evaluation.result();
        pieces
            .iter_mut()
            .filter(|it| spoilt && !matches!(it.location, Location::Register { .. }))
            .for_each(|it| it.location = Location::Empty);
        Some(pieces)
    }

    /// Returns what the caller put in a register for this call.
    fn as_passed(&self, argument: Expression<Paged>, unit: &Unit<Paged>) -> Option<u64> {
        let register_of = |expression: Expression<Paged>| match expression.operations(unit.encoding()).next() {
            Ok(Some(Operation::Register { register })) => Some(register),
            _ => None,
        };
        let wanted = register_of(argument)?;
        if let Some(&value @ Some(_)) = self.frame().untouched.get(usize::from(wanted.0)) {
            return value;
        }
        let caller = Self { depth: self.depth, ..Self::of(&self.frames[1..], self.memory)? };
        let calls = &caller.frame().routine.as_ref()?.calls;
        let call = calls.iter().find(|call| call.returns_to == caller.frame().address.wrapping_add(1))?;
        // It may have called another function, which jumped here with other arguments.
        let callee = callee_of(caller.scopes, &call.link);
        (callee.is_none() || callee == self.frame().routine.as_ref()?.name).then_some(())?;
        let parameter = call.link.read(&caller.scopes.program)?.children().into_iter().find(|parameter| {
            parameter.raw.attr(gimli::DW_AT_location).and_then(|it| register_of(it.exprloc_value()?)) == Some(wanted)
        })?;
        let value =
            parameter.raw.attr(gimli::DW_AT_call_value).or(parameter.raw.attr(gimli::DW_AT_GNU_call_site_value))?;
        caller.value(&value.exprloc_value()?, &parameter.unit, None)
    }
}

pub(crate) fn callee_of(scopes: &Scopes, call: &Link) -> Option<Rc<str>> {
    let call = call.read(&scopes.program)?;
    call.follow(gimli::DW_AT_call_origin).and_then(|origin| origin.read(&scopes.program)).unwrap_or(call).name()
}
