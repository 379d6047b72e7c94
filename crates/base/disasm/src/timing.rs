//! How fast one iteration of a loop could run on a core, with every branch predicted and all data in the first-level cache.

use stallscope_machine::CoreModel;

use crate::instruction::{Instruction, Kind};
use crate::{Cycle, Function};

/// Both are in clock cycles.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Starting all of its instructions takes this long.
    pub issue: f64,
    /// The longest chain that is carried from one iteration to the next takes this long.
    pub chain: f64,
}

impl Timing {
    pub fn of(function: &Function, cycle: &Cycle, core: &CoreModel) -> Self {
        let body = Vec::from_iter(cycle.path.iter().map(|&index| &function.instructions[index]));
        Self { issue: (body.len() as f64 / core.width).max(1.0), chain: chain_latency(&body, core) }
    }

    pub fn fewest_cycles(self) -> f64 {
        self.issue.max(self.chain)
    }
}

/// Runs the loop on a core of unlimited width, and sees how much later each iteration ends.
fn chain_latency(body: &[&Instruction], core: &CoreModel) -> f64 {
    const ITERATIONS: usize = 8;
    let mut ready = [0.0f64; 64];
    let mut halfway = ready;
    for iteration in 0..2 * ITERATIONS {
        if iteration == ITERATIONS {
            halfway = ready;
        }
        for instruction in body {
            let address = instruction.address_registers().map(|r| ready[usize::from(r)]).fold(0.0, f64::max);
            let data = instruction.reads.iter().map(|r| ready[usize::from(r)]).fold(0.0, f64::max);
            let loaded =
                if instruction.access.is_some_and(|access| access.loads) { address + core.level1 } else { 0.0 };
            let latency = match instruction.kind {
                Kind::Multiply => core.multiply,
                Kind::FloatAdd => core.float_add,
                Kind::FloatMultiply => core.float_multiply,
                Kind::Divide => core.divide,
                // Register copies are renamed away.
                _ if instruction.reads.0.count_ones() == 1 && instruction.reads != instruction.writes => 0.0,
                _ => 1.0,
            };
            for register in instruction.writes.iter() {
                let updates_base =
                    instruction.access.is_some() && instruction.effect.is_some_and(|e| e.target == register);
                ready[usize::from(register)] = if updates_base { address + 1.0 } else { data.max(loaded) + latency };
            }
        }
    }
    ready.iter().zip(halfway).map(|(end, half)| (end - half) / ITERATIONS as f64).fold(0.0, f64::max)
}
