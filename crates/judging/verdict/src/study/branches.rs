//! Branch records by edge and by block.

use std::cmp::Reverse;

use serde::Serialize;
use stallscope_evidence::{Block, Edge, Frame, Recording};

use crate::Location;
use crate::order::Order;

#[derive(Serialize)]
pub struct BranchView {
    pub taken: u64,
    /// A share of those taken; None where the hardware does not say.
    pub mispredicted: Option<f64>,
    pub edges: Vec<EdgeRow>,
    pub blocks: Vec<BlockRow>,
}

#[derive(Serialize)]
pub struct EdgeRow {
    pub from: Location,
    pub to: Location,
    pub taken: u64,
    pub share: f64,
    pub mispredicted: Option<f64>,
}

#[derive(Serialize)]
pub struct BlockRow {
    pub start: Location,
    pub end: Location,
    pub runs: u64,
    /// Of the cycles of all blocks, or of their runs where they have none.
    pub share: f64,
    /// For one run.
    pub cycles: Option<f64>,
}

impl BranchView {
    pub fn of(recording: &Recording) -> Self {
        let (mut edges, mut blocks) = (recording.hardware.edges.clone(), recording.hardware.blocks.clone());
        let is_timed = blocks.iter().any(|block| block.cycles.is_some());
        let cost = |block: &Block| if is_timed { block.cycles.unwrap_or(0) } else { block.runs };
        edges.order_by_key(|edge| Reverse(edge.taken));
        blocks.order_by_key(|block| Reverse(cost(block)));

        let at = |frame: Frame| {
            let module = recording.module(frame.module);
            Location::of(module, frame.address, module.source_at(frame.address).first())
        };
        let taken = edges.iter().fold(0u64, |sum, edge| sum.saturating_add(edge.taken));
        let all_cost: f64 = blocks.iter().map(|block| cost(block) as f64).sum();
        let judged = edges.iter().filter_map(|edge| Some((edge.taken as f64, edge.mispredicted? as f64)));
        let edge = |edge: &Edge| EdgeRow {
            from: at(edge.from),
            to: at(edge.to),
            taken: edge.taken,
            share: edge.taken as f64 / taken as f64,
            mispredicted: edge.mispredicted.map(|missed| missed as f64 / edge.taken as f64),
        };
        let block = |block: &Block| BlockRow {
            start: at(block.start),
            end: at(block.end),
            runs: block.runs,
            share: cost(block) as f64 / all_cost,
            cycles: block.cycles.map(|cycles| cycles as f64 / block.runs as f64),
        };
        Self {
            taken,
            mispredicted: judged.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(taken, missed)| missed / taken),
            edges: edges.iter().map(edge).collect(),
            blocks: blocks.iter().map(block).collect(),
        }
    }
}
