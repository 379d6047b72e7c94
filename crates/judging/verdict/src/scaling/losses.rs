//! Splits the speed-up that a point lacks into parts that add up.

use super::Loss;
use super::typical::Typical;
use crate::account::{Effort, FunctionKey, Headway};
use crate::cause::Class;
use crate::order::{Order, grouped};
use crate::sorting::heaviest;
use crate::{Account, Advice, Cause, Detail, Policy, Spent, placement, places};

/// Thread-seconds more than in the narrowest run. Noise makes some negative.
type Growth<'a> = Vec<(Class, f64, Option<&'a Effort>)>;

pub(super) fn split(base: Typical, point: Typical, cores: u32, policy: &Policy) -> Vec<Loss> {
    let mut growth = Growth::new();
    growth.extend(point.account.waits.iter().map(|((_, class), it)| (*class, it.amount * point.seconds, Some(it))));
    growth.extend(base.account.waits.iter().map(|((_, class), it)| (*class, -it.amount * base.seconds, None)));
    let [before, now] =
        [base, point].map(|it| grouped(it.account.work.iter().map(|((place, class), spent)| (place, (*class, spent)))));
    let gone =
        Vec::from_iter(before.iter().filter(|(place, _)| !now.contains_key(place)).flat_map(|(_, pieces)| pieces));
    for (place, pieces) in now {
        let earlier = Function { pieces: before.get(&place).cloned().unwrap_or_default(), seconds: base.seconds };
        of_function(&earlier, &Function { pieces, seconds: point.seconds }, place, point.account, &mut growth, policy);
    }
    growth.extend(gone.into_iter().map(|(_, it)| (Cause::ExtraWork.into(), -it.amount * base.seconds, None)));
    blame_shared_cores(base, point, cores, &mut growth, policy);

    let by_cause = grouped(
        growth.into_iter().map(|(class, seconds, spent)| (idle_as_waiting(class.cause), (class, seconds, spent))),
    );
    let mut losses =
        Vec::from_iter(by_cause.into_iter().filter_map(|(cause, parts)| loss(cause, &parts, point.account)));
    let missing = (point.spent() - base.spent()) / point.seconds / f64::from(base.threads);
    let found: f64 = losses.iter().map(|loss| loss.speedup).sum();
    losses.iter_mut().for_each(|loss| loss.speedup *= missing / found);
    losses.retain(|_| missing > 0.0);
    losses.order_by(|a, b| b.speedup.total_cmp(&a.speedup));
    losses
}

fn idle_as_waiting(cause: Cause) -> Cause {
    if cause == Cause::Idle { Cause::Waiting } else { cause }
}

struct Function<'a> {
    pieces: Vec<(Class, &'a Effort)>,
    seconds: f64,
}

impl<'a> Function<'a> {
    fn sum(&self, part: impl Fn(Class, &Effort) -> f64) -> f64 {
        self.pieces.iter().map(|(class, spent)| part(*class, spent)).sum::<f64>() * self.seconds
    }

    fn of(&self, causes: &[Cause]) -> f64 {
        self.sum(|class, it| it.amount * f64::from(causes.contains(&class.cause)))
    }

    fn largest(&self, is_wanted: impl Fn(Class) -> bool) -> Option<(Class, &'a Effort)> {
        self.pieces
            .iter()
            .copied()
            .filter(|(class, _)| is_wanted(*class))
            .max_by(|a, b| a.1.amount.total_cmp(&b.1.amount))
    }
}

/// The same work should take the same time. What a function takes more is blamed on what its samples show.
fn of_function<'a>(
    before: &Function,
    now: &Function<'a>,
    place: &FunctionKey,
    account: &Account,
    growth: &mut Growth<'a>,
    policy: &Policy,
) {
    // These are not the function's own work, so they grow on their own.
    let is_apart = |cause: &Cause| matches!(cause.spent(), Spent::InKernel | Spent::InRuntime);
    let apart = Vec::from_iter(Cause::ALL.iter().copied().filter(is_apart));
    let largest = |cause: Cause| now.largest(|class| class.cause == cause);
    for &cause in &apart {
        growth.push((cause.into(), now.of(&[cause]) - before.of(&[cause]), largest(cause).map(|(_, spent)| spent)));
    }
    let [earlier, later] = [before, now].map(|it| it.sum(|_, spent| spent.amount) - it.of(&apart));
    let mut more = later - earlier;
    if let Some((class, spent)) = largest(Cause::Sharing).filter(|_| more > 0.0) {
        // Skid puts some of the stalls on the instructions around the access.
        let shared = if now.of(&[Cause::Sharing]) > policy.mostly * more { more } else { now.of(&[Cause::Sharing]) };
        growth.push((class, shared, Some(spent)));
        more -= shared;
    }
    let hottest = now.largest(|class| !apart.contains(&class.cause)).map(|(_, spent)| spent);
    let far =
        |it: &Function| it.sum(|class, spent| if class.cause == Cause::Memory { spent.amount } else { spent.far });
    let is_unseen = *place == FunctionKey::default() && !account.is_sampled;
    // How many times as much work was done, where a rate is known for most of the time.
    let repeats = |of: fn(&Effort) -> Headway| {
        let done = |it: &Function, all: f64| {
            let known = it.sum(|_, spent| of(spent).amount);
            (known > policy.sure_part * all && all > 0.0).then(|| it.sum(|_, spent| of(spent).done) * all / known)
        };
        Some(done(now, later)? / done(before, earlier)?)
    };
    let repeats = repeats(|spent| spent.streamed).or_else(|| repeats(|spent| spent.iterated));
    let repeated = repeats
        .filter(|&ratio| ratio > policy.more_work)
        .map_or(0.0, |ratio| (earlier * (ratio - 1.0)).min(more).max(0.0));
    let slower = if far(now) > policy.large_share * later
        || far(before) > policy.large_share * earlier
        || is_unseen && outgrows_caches(account)
    {
        let streams =
            [before, now].iter().any(|it| it.sum(|_, spent| spent.streamed.amount) > 0.0).then_some(Detail::Bandwidth);
        let remote = placement::remote_memory(&account.limits.placement, policy).map(|_| Detail::Numa);
        Class {
            cause: Cause::Memory,
            detail: remote.or(largest(Cause::Memory).and_then(|(class, _)| class.detail)).or(streams),
        }
    } else if repeats.is_some() && later > policy.more_work * earlier {
        // The same iterations on data in the core's own caches took longer, so the core itself was slower.
        Cause::CpuStarved.into()
    } else {
        Cause::ExtraWork.into()
    };
    growth.push((slower, more - repeated, largest(slower.cause).map(|(_, spent)| spent).or(hottest)));
    growth.push((Cause::ExtraWork.into(), repeated, hottest));
}

/// Without samples, this is all that speaks for memory.
fn outgrows_caches(account: &Account) -> bool {
    /// A guest that reports a small last-level cache, or none, may still have this much.
    const LEAST_LAST_LEVEL: u64 = 32 << 20;
    let caches = &account.machine.caches;
    account.limits.peak_resident_bytes > caches.last_level.unwrap_or(0).max(LEAST_LAST_LEVEL)
}

/// Threads on one core slow each other, also where a hypervisor hides that and only measuring shows it.
fn blame_shared_cores(base: Typical, point: Typical, cores: u32, growth: &mut Growth, policy: &Policy) {
    let each =
        |it: Typical| Some(point.account.machine.measured.as_ref()?.gflops_of(it.threads)? / f64::from(it.threads));
    let measured =
        each(base).zip(each(point)).map(|(alone, together)| alone / together).filter(|&it| it > policy.more_work);
    let sharing = |it: Typical| (f64::from(it.threads) / f64::from(cores.max(1))).max(1.0);
    let slowdown = (sharing(point) / sharing(base)).max(measured.unwrap_or(1.0));
    let extra: f64 =
        growth.iter().filter(|(class, ..)| class.cause == Cause::ExtraWork).map(|(_, seconds, _)| seconds).sum();
    let moved = extra.min((slowdown - 1.0) * base.account.working() * base.seconds).max(0.0);
    growth.extend([(Cause::ExtraWork.into(), -moved, None), (Cause::CpuStarved.into(), moved, None)]);
}

fn loss(cause: Cause, parts: &Growth, account: &Account) -> Option<Loss> {
    let seconds = Some(parts.iter().map(|(_, seconds, _)| seconds).sum::<f64>()).filter(|&sum| sum > 0.0)?;
    let class = heaviest(parts.iter().map(|(class, seconds, _)| (*class, *seconds)))?;
    // Threads that queue for a CPU do so at no place in the code.
    let placed = parts
        .iter()
        .filter(|(own, ..)| own.cause != Cause::CpuStarved || *own == class)
        .filter_map(|(_, seconds, spent)| Some((*seconds, (*spent)?)));
    let spent = placed
        .filter(|(_, it)| it.location.module.is_some())
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, it)| it.clone())
        .unwrap_or_default();
    // A sleeping thread's stack may end inside the library. What runs meanwhile is then the best guide.
    let is_hidden = cause == Cause::Locks
        && spent.context.is_none()
        && spent.location.module.as_deref().is_some_and(places::is_runtime_library);
    let busiest = account.work.values().filter(|_| is_hidden).max_by(|a, b| a.amount.total_cmp(&b.amount));
    let spent = busiest.cloned().unwrap_or(spent);
    let context = |wanted: bool| spent.context.clone().filter(|(_, is_region)| *is_region == wanted).map(|(at, _)| at);

    let advice = match (class.cause, class.detail) {
        (Cause::CpuStarved, None) => Advice::UseWholeCores,
        _ => account.advice.get(&class).cloned().unwrap_or(Advice::Usual { level2: account.machine.caches.level2 }),
    };
    Some(Loss {
        cause,
        detail: class.detail,
        speedup: seconds,
        region: context(true),
        caller: context(false),
        location: spent.location,
        advice,
    })
}
