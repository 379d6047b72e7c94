//! The places where control goes on after a branch. A misprediction leaves its samples there.

use stallscope_disasm::{Flow, Function, Instruction, Kind};

const BODY_LENGTH: usize = 5;
const LONGEST_LOOK: usize = 20;
const LONGEST_SHORT_LOOP: usize = 80;

/// A conditional branch with its two arms, or a jump table with all its cases.
pub(crate) struct Fork {
    pub arms: Vec<Arm>,
    pub is_table: bool,
}

/// Instructions, by their index, that tell whether reaching the arm was a surprise.
pub(crate) struct Arm {
    /// Its first instructions, where nothing but the branch explains a sample.
    pub head: Vec<usize>,
    /// The rest of its first instructions, which follow a slow one.
    pub shadowed: Vec<usize>,
    /// Those of `shadowed` that follow a plain load, and others further on that do, for comparison.
    pub after_load: Vec<usize>,
    pub after_later_loads: Vec<usize>,
    /// Quick instructions further on, for comparison.
    pub body: Vec<usize>,
    /// Whether samples come here even when the branch is predicted: at the top of a loop, or
    /// after a load that retires with the branch.
    pub draws_samples: bool,
}

fn is_quick(instruction: &Instruction) -> bool {
    instruction.access.is_none()
        && !instruction.is_call()
        && matches!(instruction.kind, Kind::Plain | Kind::Nop | Kind::Compare)
}

fn is_plain_load(instruction: &Instruction) -> bool {
    instruction.access.is_some_and(|access| access.loads && !access.stores)
        && matches!(instruction.kind, Kind::Plain | Kind::Compare)
        && !instruction.is_call()
}

/// Only forks near a sample are returned.
pub(super) fn forks(function: &Function, skid: usize, is_sampled: impl Fn(usize) -> bool) -> Vec<Fork> {
    let all = || function.instructions.iter().enumerate();
    // Most branches of a large function are far from any sample, and their arms are not worth making.
    let may_be_near = |branch| function.successors(branch).any(|start| onward_from(function, start).any(&is_sampled));
    let branches = all().filter(|&(branch, it)| matches!(it.flow, Flow::Branch(_)) && may_be_near(branch)).filter_map(
        |(branch, _)| {
            let follows_slow = branch.checked_sub(1).is_some_and(|before| !is_quick(&function.instructions[before]));
            let tops_loop = |start: usize| function.jump_sources(start).iter().any(|&source| source >= start);
            let arms: Vec<Arm> = function
                .successors(branch)
                .map(|start| arm(function, start, follows_slow || tops_loop(start), skid))
                .collect();
            (arms.len() == 2).then_some(Fork { arms, is_table: false })
        },
    );
    let table =
        Fork { arms: function.cases.iter().map(|&start| arm(function, start, true, skid)).collect(), is_table: true };
    let is_near =
        |arm: &Arm| [&arm.head, &arm.shadowed, &arm.body].into_iter().flatten().any(|&index| is_sampled(index));
    branches.chain([table]).filter(|fork| fork.arms.iter().any(is_near)).collect()
}

/// The likeliest way on: round short loops, and else past branches.
fn onward_from(function: &Function, start: usize) -> impl Iterator<Item = usize> {
    let onward = |&index: &usize| match function.target_of(index) {
        Some(target) if target <= index && index - target < LONGEST_SHORT_LOOP => Some(target),
        _ if function.instructions[index].flow == Flow::IndirectJump => None,
        _ => function.successors(index).next(),
    };
    std::iter::successors(Some(start), onward).take(LONGEST_LOOK)
}

fn arm(function: &Function, start: usize, draws_samples: bool, skid: usize) -> Arm {
    // After a flush, the first instructions may retire before the interrupt is taken.
    let head_length = 1 + skid;
    let at = |index: usize| &function.instructions[index];
    let path = Vec::from_iter(onward_from(function, start));
    let (shadowed, after_load, after_later_loads, body) = Default::default();
    let mut arm = Arm { head: vec![start], shadowed, after_load, after_later_loads, body, draws_samples };
    for (distance, pair) in (1..).zip(path.windows(2)) {
        let (before, index) = (at(pair[0]), pair[1]);
        let is_own = distance < head_length;
        let starts_arm = |depth: usize| distance >= depth && matches!(at(path[distance - depth]).flow, Flow::Branch(_));
        match () {
            () if is_own && is_quick(before) => arm.head.push(index),
            () if is_own => {
                arm.shadowed.push(index);
                arm.after_load.extend(is_plain_load(before).then_some(index));
            }
            () if path[..distance].contains(&index) || (1..=head_length).any(starts_arm) => {}
            () if is_plain_load(before) => arm.after_later_loads.push(index),
            () if is_quick(before) && arm.body.len() < BODY_LENGTH => arm.body.push(index),
            () => {}
        }
    }
    arm
}
