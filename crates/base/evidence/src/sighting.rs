//! The variable in which an instruction's address was seen to lie.

use serde::{Deserialize, Serialize};

use crate::{Frame, SourceFrame};

/// What debug information and the program's memory showed while it ran.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sighting {
    /// This is the first byte of the instruction that accesses the data.
    pub instruction: Frame,
    /// Of the variables that hold the address, this one starts nearest to it.
    pub nearest: Holder,
    /// This one spans the most, and is the furthest out in the stack. It is None if that is the same.
    pub whole: Option<Holder>,
    /// This is the member of an element in which the address lies, and its size.
    pub field: Option<(String, u64)>,
    /// Whether the address lies past the first element, which shows that a pointer leads to an array.
    pub is_past_first: bool,
    pub element: Element,
    pub allocation: Option<Allocation>,
    /// So many looks found just this.
    pub times: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Holder {
    /// It is a variable, or a path from one such as `mesh.cells[].corners`.
    pub name: String,
    pub start: u64,
    /// It is None for a pointer that has neither a length nor a block of its own.
    pub bytes: Option<u64>,
    /// It is one of this many rows that a table of pointers leads to.
    pub rows: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Element {
    pub type_name: Option<String>,
    pub bytes: u64,
    /// Where the type has several dimensions, this many elements lie side by side in one row or column.
    pub row: Option<u64>,
    /// Whether the first index is the one whose elements lie side by side, as in Fortran.
    pub is_by_columns: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allocation {
    /// This is the last byte of the call whose result the variable took.
    Call(Frame),
    /// The variable itself has the room, and is defined here.
    Definition(SourceFrame),
}
